"""The commands that make, describe and convert data."""

from pathlib import Path
from typing import Annotated, Any

import typer

import bandwise
from bandwise.cli.options import DataArgument, Json, output_option
from bandwise.cli.output import finish
from bandwise.data import counted, listing


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new folder.")] = Path("bandwise-demo"),
    seed: Annotated[int, typer.Option(help="Seed of every random choice.")] = 0,
    as_json: Json = False,
) -> None:
    """Run the whole path on simulated captures.

    Example: bandwise demo
    """
    result = bandwise.demo(folder, seed)
    lines = ["All data in this demo is simulated. Each command repeats its step."]
    lines += [f"\n> {step.command}\n{step.outcome}" for step in result.steps]
    finish(as_json, result.summary(), [*lines, f"\nOpen the report in a browser: {result.report}"], [folder])


def info(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A data file, a folder or a model.")],
    preview: Annotated[
        Path | None, typer.Option(help="Draw the spectra, or a cube at pixel scale (.png).")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Say what a data file or a model holds.

    Example: bandwise info tray.hdr --preview tray.png
    """
    facts = bandwise.info(path, preview, **options)
    finish(as_json, facts, _lines(facts), [preview])


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for name, value in facts.items():
        if isinstance(value, dict) and value and not indent:
            lines += [f"{name}:", *_lines(value, "  ")]
        elif value not in (None, "", [], {}):
            lines.append(f"{indent}{name}: {_text(value)}")
    return lines


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return listing(
            (f"{name or 'empty'} ({_text(part)})" for name, part in value.items() if part != ""), 24
        )
    if isinstance(value, list | tuple):
        return listing(map(_text, value), 20)
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def explore(
    data: DataArgument,
    output: Annotated[Path, output_option("The report to write (.html).")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Look at the data before any training: spectra, principal components and outliers.

    Example: bandwise explore oils.csv --colour country -o look.html
    """
    result = bandwise.explore(data, output, **options)
    summary = result.summary()
    outliers = [row["place"] for row in summary["outliers"]]
    lines = [
        f"{counted(summary['spectra'], 'spectrum', 'spectra')}; {counted(len(summary['explained']), 'component')} "
        f"hold {sum(summary['explained']):.1%} of their variance after {summary['recipe']}.",
        f"Outliers ({len(outliers):,}): {listing(outliers, 12)}." if outliers else "No outliers.",
    ]
    if result.picked is not None:
        lines += ["Samples to measure:", result.picked.iloc[:, :4].to_string(index=False)]
    finish(as_json, summary, [*lines, f"Report: {output}"], [output])


def convert(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table, an instrument's file or a folder.")],
    output: Annotated[Path, output_option("The CSV to write.")],
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write any spectra as one tidy table.

    Each spectrum becomes a row: its labels and other columns first, then one column per band.

    Example: bandwise convert scans --labels labels.xlsx -o table.csv
    """
    spectra = bandwise.convert(data, output, **options)
    summary = {
        "spectra": len(spectra),
        "bands": len(spectra.axis),
        "unit": spectra.axis.unit,
        "signal": spectra.signal,
        "columns": list(spectra.meta.columns),
    }
    count = counted(len(spectra), "spectrum", "spectra")
    finish(as_json, summary, [f"Wrote {output}: {count} of {spectra.axis}."], [output])


Captures = Annotated[
    Path, typer.Argument(metavar="CAPTURES", help="A cube, a folder of captures or a capture sheet.")
]
Output = Annotated[Path, output_option("The table to write (.csv). Numbered pictures go beside it.")]


def extract(captures: Captures, output: Output, as_json: Json = False, **options: Any) -> None:
    """Turn captures into a table with one spectrum per object.

    Example: bandwise extract trays --labels lab.csv -o nuts.csv
    """
    result = bandwise.extract(captures, output, **options)
    summary = result.summary()
    counts = ", ".join(f"{name}: {summary[name]:,}" for name in ("captures", "objects", "rows"))
    picture = result.written[1]
    lines = [
        f"{counts.capitalize()}. {result.spectra.axis}.",
        f"Table: {output}",
        f"Check the objects in {picture if picture.parent == output.parent else picture.parent}",
    ]
    finish(as_json, summary, lines, result.written, result.failures)
