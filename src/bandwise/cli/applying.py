"""The commands that apply a saved model to stored data."""

from pathlib import Path
from typing import Annotated, Any

import bandwise
from bandwise.cli.options import DataArgument, Json, ModelArgument, output_option
from bandwise.cli.output import finish, tally
from bandwise.data import counted, listing

Output = Annotated[Path, output_option("For spectra a CSV; for a cube a class map (.png or ENVI .hdr).")]


def predict(
    model: ModelArgument, data: DataArgument, output: Output, as_json: Json = False, **options: Any
) -> None:
    """Give the class or the quantities of new spectra or cubes.

    Example: bandwise predict oils.onnx new.csv -o verdicts.csv
    """
    result = bandwise.predict(model, data, output, **options)
    summary = result.summary()
    unknown = round(summary["unknown"] * summary["rows"])
    found = listing([*result.head.tally(result.table), f"unknown ({unknown:,})"], 30)
    lines = [f"{counted(summary['rows'], 'verdict')}: {found}."]
    if not summary["rows"]:
        lines = ["No separate objects were found, so the map has no verdicts beside it."]
    elif "grades" in summary:
        lines.append(f"Grades: {tally(summary['grades'])}.")
    if summary.get("rejected"):
        lines.append(f"{summary['rejected']:,} rejected: the table's column `reason` says why.")
    lines.append(f"Wrote {listing(result.written)}")
    finish(as_json, summary, lines, result.written, result.failures)


def evaluate(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[Path | None, output_option("Also write a report (.html).")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Score a saved model on labelled data.

    Example: bandwise evaluate oils.onnx next-season.csv --label country
    """
    from bandwise.report.verdict import sample_sentence, score_table, verdict

    result = bandwise.evaluate(model, data, output, **options)
    lines = verdict(result.scores) + sample_sentence(result.sample_scores)
    lines += [str(result.detection)] if result.detection else []
    lines += ["", score_table(result.scores), *([f"Report: {output}"] if output else [])]
    finish(as_json, result.summary(), lines, [output])
