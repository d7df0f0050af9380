from pathlib import Path
from typing import Annotated, Any

import typer

from bandwise.cli.options import Json, output_option, with_options
from bandwise.cli.output import finish
from bandwise.data import InputError, unknown_name
from bandwise.workflows.studies.options import PRESETS, StudyOptions

Name = Annotated[str, typer.Argument(metavar="NAME", help=f"{', '.join(PRESETS)}, or a study file (.toml).")]
StudyData = Annotated[
    Path | None,
    typer.Argument(metavar="DATA", help="A table, a folder of spectra, a cube or a capture sheet."),
]
Folder = Annotated[Path | None, output_option("The folder for the report, its tables and the journal.")]
Show = Annotated[bool, typer.Option("--show", help="Print a preset's file, to edit, and run nothing.")]


@with_options(StudyOptions)
def study(
    name: Name,
    data: StudyData = None,
    output: Folder = None,
    show: Show = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run a paper's whole comparison, or your own. The same command resumes it.

    Example: bandwise study honey oils.csv --label country --quick -o oils-study
    """
    if show:
        if name not in PRESETS:
            raise unknown_name("preset", name, PRESETS)
        text = PRESETS[name].read_text(encoding="utf-8")
        finish(as_json, {"study": text}, [text.rstrip()])
        return
    if output is None:
        raise InputError("A study needs a folder for its results. Give one with -o DIR.")
    from bandwise.report.study_tables import QUICK, verdict_lines
    from bandwise.workflows.studies.result import REPORT
    from bandwise.workflows.study import study

    result = study(name, data, output, **options)
    lines = [*[QUICK] * result.findings.quick, *verdict_lines(result.findings), f"Report: {output / REPORT}"]
    finish(as_json, result.summary(), lines, [output], result.failures)
