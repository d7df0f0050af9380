from pathlib import Path
from typing import Annotated, Any

from bandwise.cli.options import DataArgument, Json, output_option, with_options
from bandwise.cli.output import finish
from bandwise.workflows.selecting.options import SelectOptions

BandsOutput = Annotated[
    Path | None,
    output_option("The CSV to write, with its report beside it as .html. Default: NAME-bands.csv, here."),
]


def methods_help() -> str:
    from bandwise.selection import SELECTORS
    from bandwise.workflows.fitting.band_models import SELECTOR_PREFIX
    from bandwise.workflows.fitting.settings import settings_of

    lines = ["\b", "Methods, and their settings for --set:"]
    for name, selector in SELECTORS.items():
        settings = settings_of(selector).items()
        lines += [name, *(f"  {SELECTOR_PREFIX}{key}: {setting.description}" for key, setting in settings)]
    return "\n".join(lines)


@with_options(SelectOptions, epilog=methods_help)
def select(data: DataArgument, output: BandsOutput = None, as_json: Json = False, **options: Any) -> None:
    """Choose a few bands for a camera, and measure what they cost.

    Example: bandwise select nuts.csv --label grade --bands 4,10
    """
    from bandwise.report.selection import verdict_lines
    from bandwise.workflows.fitting.result import report_path
    from bandwise.workflows.select import select

    output = output or Path(f"{data.resolve().stem}-bands.csv")
    result = select(data, output, **options)
    lines = verdict_lines(result.sets, result.full_spectrum)
    report = report_path(output)
    finish(
        as_json,
        result.summary(),
        [*lines, f"Table: {output}", f"Report: {report}"],
        [output, report],
    )
