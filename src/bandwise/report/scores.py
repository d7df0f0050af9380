"""The report sections that show scores, and the evaluation report."""

from bandwise.data import Scores
from bandwise.data.results import Catch
from bandwise.report.figures import confusion_figure
from bandwise.report.page import Block, Picture, Section, Table, Tiles, render_page
from bandwise.report.verdict import interval_text, verdict

RATES = ("sensitivity", "specificity", "precision", "F1")


def verdict_blocks(scores: Scores, catch: Catch | None) -> list[Block]:
    tiles = [
        (f"{scores.balanced_accuracy:.1%}", "balanced accuracy", interval_text(scores, "balanced_accuracy")),
        (f"{scores.accuracy:.1%}", "accuracy", interval_text(scores, "accuracy")),
        (f"{scores.macro_f1:.1%}", "macro F1", interval_text(scores, "macro_f1")),
        (f"{scores.kappa:.2f}", "Cohen's kappa", interval_text(scores, "kappa")),
    ]
    first, *rest = verdict(scores, catch)
    return [first, Tiles(tiles), rest]


def score_sections(scores: Scores) -> list[Section]:
    caption = "Spectra by true class and verdict. Shading is the share of the true class."
    per_class = scores.per_class.rename(columns={"f1": "F1"}).reset_index(names="class")
    meanings = (
        "Sensitivity: how much of the class was found. Specificity: how much of the other classes was kept out "
        "of it. Precision: how often that verdict was right. F1 combines sensitivity and precision."
    )
    return [
        Section("Confusion matrix", [Picture.of(confusion_figure(scores.confusion), caption)]),
        Section("Each class", [Table(per_class, RATES), meanings]),
    ]


def evaluation_page(
    name: str, scores: Scores, catch: Catch | None, notes: list[str], extra: list[Section]
) -> str:
    opening = Section("Verdict", verdict_blocks(scores, catch) + (["Notes:", notes] if notes else []))
    return render_page(f"Evaluation on {name}", [opening, *extra, *score_sections(scores)])
