"""A command's help, with the options that most people need first and the rest by subject."""

from typing import Any

from typer.core import TyperCommand

SUBJECTS = {
    "Frames on standard input": "header samples dtype interleave encoder",
    "The camera": "exposure pixel_format feature rate buffer",
    "Valves and other connections": "valves delay eject aim margin side_margin timing modbus monitor keep_rejects "
    "keep_size reload",
    "Labels and rows": "labels pattern merge exact_labels censored where exclude relabel",
    "Validation and limits": "folds positive sensitivity false_alarms",
    "Tuning the model": "preprocess settings protocol effort line_rate device",
    "Choosing bands": "method search_range spacing filter_width",
    "Cubes and objects": "mask white dark background belt min_area max_lines level wavelengths pixel_size "
    "white_strip grade grade_limits",
    "Files that are ambiguous": "layout sheet decimal unit signal",
    "Running": "seed jobs cluster as_json help",
}
FEW_OPTIONS = 12


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        subjects = SUBJECTS if len(parameters) > FEW_OPTIONS else {}
        subject_of = {name: subject for subject, names in subjects.items() for name in names.split()}
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *subjects)}
        for parameter in parameters:
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            sections[subject_of.get(parameter.name or "", usual)].append(parameter.get_help_record(ctx))
        for title, records in sections.items():
            if shown := [record for record in records if record]:
                with formatter.section(title):
                    formatter.write_dl(shown, col_max=22)
