"""The report sections that show scores, and the evaluation report."""

from functools import singledispatch

import pandas as pd

from bandwise.data import Scores, TaskScores
from bandwise.report.figures import confusion_figure
from bandwise.report.page import Block, Picture, Section, Table, Tiles, render_page, verdict_section
from bandwise.report.quantities import quantity_blocks, quantity_sections
from bandwise.report.verdict import interval_text, verdict

RATES = ("sensitivity", "specificity", "precision", "F1")


@singledispatch
def verdict_blocks(scores: TaskScores) -> list[Block]:
    raise NotImplementedError(type(scores))


@singledispatch
def score_sections(scores: TaskScores) -> list[Section]:
    raise NotImplementedError(type(scores))


@verdict_blocks.register
def _class_blocks(scores: Scores) -> list[Block]:
    tiles = [
        (f"{scores.balanced_accuracy:.1%}", "balanced accuracy", interval_text(scores, "balanced_accuracy")),
        (f"{scores.accuracy:.1%}", "accuracy", interval_text(scores, "accuracy")),
        (f"{scores.macro_f1:.1%}", "macro F1", interval_text(scores, "macro_f1")),
        (f"{scores.kappa:.2f}", "Cohen's kappa", interval_text(scores, "kappa")),
    ]
    first, *rest = verdict(scores)
    return [first, Tiles(tiles), rest]


def per_class_table(per_class: pd.DataFrame) -> Table:
    return Table(per_class.rename(columns={"f1": "F1"}).reset_index(names="class"), RATES)


@score_sections.register
def _class_sections(scores: Scores) -> list[Section]:
    caption = "Spectra by true class and verdict. Shading is the share of the true class."
    meanings = (
        "Sensitivity: how much of the class was found. Specificity: how much of the other classes was kept out "
        "of it. Precision: how often that verdict was right. F1 combines sensitivity and precision."
    )
    return [
        Section("Confusion matrix", [Picture.of(confusion_figure(scores.confusion), caption)]),
        Section("Each class", [per_class_table(scores.per_class), meanings]),
    ]


verdict_blocks.register(quantity_blocks)
score_sections.register(quantity_sections)


def evaluation_page(name: str, scores: TaskScores, notes: list[str], extra: list[Section]) -> str:
    opening = verdict_section(verdict_blocks(scores), notes)
    return render_page(f"Evaluation on {name}", [opening, *extra, *score_sections(scores)])
