"""The report sections that show scores, and the evaluation report."""

from collections.abc import Sequence
from datetime import datetime
from functools import singledispatch

import pandas as pd

from bandwise.data import Scores, TaskScores
from bandwise.data.results import Acceptance
from bandwise.io.own_files import MODEL_HASH
from bandwise.report.figures import confusion_figure
from bandwise.report.genuine import genuine_blocks, genuine_sections
from bandwise.report.page import Block, Code, Picture, Section, Table, Tiles, render_page, verdict_section
from bandwise.report.quantities import quantity_blocks, quantity_sections, residual_sections
from bandwise.report.verdict import interval_text, sample_sentence, verdict, versions_text
from bandwise.runtime.model import Model
from bandwise.validation.conditions import Condition

RATES = ("sensitivity", "specificity", "precision", "F1")
ACCEPTANCE = {
    "accepted_accuracy": ("right", "among the accepted spectra"),
    "accepted": ("accepted", "of the model's own classes"),
    "foreign_caught": ("caught", "of the foreign spectra"),
}


@singledispatch
def verdict_blocks(scores: TaskScores) -> list[Block]:
    raise NotImplementedError(type(scores))


@singledispatch
def score_sections(scores: TaskScores) -> list[Section]:
    raise NotImplementedError(type(scores))


@singledispatch
def batch_sections(scores: TaskScores, conditions: Sequence[Condition]) -> list[Section]:
    """How the errors vary with the day, lot or instrument, where a task can show that."""
    return []


@verdict_blocks.register
def _class_blocks(scores: Scores) -> list[Block]:
    tiles = [
        (f"{scores.balanced_accuracy:.1%}", "balanced accuracy", interval_text(scores, "balanced_accuracy")),
        (f"{scores.accuracy:.1%}", "accuracy", interval_text(scores, "accuracy")),
        (f"{scores.macro_f1:.1%}", "macro F1", interval_text(scores, "macro_f1")),
        (f"{scores.kappa:.2f}", "Cohen's kappa", interval_text(scores, "kappa")),
    ]
    if scores.acceptance:
        measures = scores.acceptance.measures()
        tiles = [
            ("–" if share is None else f"{share:.1%}", *ACCEPTANCE[name]) for name, share in measures.items()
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
        "of it. Precision: how often that verdict was right. F1 combines sensitivity and precision. All four "
        "count each spectrum by its best class, even where that was called unknown."
    )
    counts = scores.acceptance.counts if scores.acceptance else scores.confusion
    return [
        Section("Confusion matrix", [Picture.of(confusion_figure(counts), caption)]),
        Section("Each class", [per_class_table(scores.per_class), meanings]),
        *([_faults_section(scores.acceptance)] if scores.acceptance else []),
    ]


verdict_blocks.register(genuine_blocks)
score_sections.register(genuine_sections)
verdict_blocks.register(quantity_blocks)
score_sections.register(quantity_sections)
batch_sections.register(residual_sections)


def evaluation_page(
    name: str,
    scores: TaskScores,
    by_sample: TaskScores | None,
    notes: list[str],
    extra: list[Section],
    closing: list[Section],
) -> str:
    opening = verdict_section([*verdict_blocks(scores), *sample_sentence(by_sample)], notes)
    return render_page(f"Evaluation on {name}", [opening, *extra, *score_sections(scores), *closing])


def record_section(command: str, model: Model, data_sha256: str | None, facts: Sequence[str] = ()) -> Section:
    """What an audit asks for: when, by which command, on which data, and with which model."""
    listed = [
        f"Date: {datetime.now().astimezone():%Y-%m-%d %H:%M %z}",
        *facts,
        *([f"SHA-256 of the spectra's values: {data_sha256}"] if data_sha256 else []),
        f"{MODEL_HASH} {model.sha256}",
        versions_text(model.info.versions),
    ]
    return Section("Repeat this run", [Code(command), listed])


def _faults_section(acceptance: Acceptance) -> Section:
    listed, count = acceptance.faults, acceptance.fault_count
    if not count:
        return Section("Wrong and unknown verdicts", ["Every verdict was right."])
    first = f"The first {len(listed):,} of " if len(listed) < count else "All "
    text = f"{first}{count:,} spectra that did not get their own class, or were foreign and accepted."
    return Section("Wrong and unknown verdicts", [text, Table(listed, ["confidence"])])
