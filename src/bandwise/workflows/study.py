"""A grid of experiments on the user's data, which resumes after any interruption."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise.data import InputError, collect_notes, note
from bandwise.data.errors import placed
from bandwise.io.writing import check_outputs, write_bytes, write_csv
from bandwise.report.study_findings import StudyFindings
from bandwise.workflows.cubes.grading import parse_limits
from bandwise.workflows.fits import window_of
from bandwise.workflows.inputs import Data, data_name, data_path, input_files, is_cubes
from bandwise.workflows.journal import Journal
from bandwise.workflows.options import flag
from bandwise.workflows.record import command_line, versions
from bandwise.workflows.studies.analysis import Analysis
from bandwise.workflows.studies.design import FORMAT, NONE, Design, Experiment, read_design
from bandwise.workflows.studies.execution import finish_runs
from bandwise.workflows.studies.findings import experiment_findings
from bandwise.workflows.studies.material import read_material
from bandwise.workflows.studies.options import NO_SELECTION, StudyOptions, study_file
from bandwise.workflows.studies.plan import plan_experiment
from bandwise.workflows.studies.variants import Variant, check_settings_are_used, variants_of

REPORT, RUNS, SUMMARY, RECORD = "report.html", "runs.csv", "summary.csv", "record.json"
JOURNAL, FIGURES = "journal.sqlite", "figures"
NOT_ABOUT_DATA = ("settings", "quick", "repeats", "protocol", "jobs", "cluster")
ABOUT_TRANSFER = ("transfer_mask", "transfer_label", "transfer_group")


@dataclass(frozen=True, eq=False)
class StudyResult:
    runs: pd.DataFrame  # one row for each run
    table: pd.DataFrame  # mean and sd over the repeats, and paired differences from the baseline
    findings: StudyFindings
    record: dict[str, Any]
    new_runs: int  # done by this call; the rest came from the journal

    def __repr__(self) -> str:
        return f"StudyResult({self.findings.title}, {self.findings.runs:,} runs)"

    @property
    def failures(self) -> list[str]:
        return self.findings.failures

    def summary(self) -> dict[str, Any]:
        """The object that `study --json` prints."""
        return {
            "quick": self.findings.quick,
            "runs": self.findings.runs,
            "new_runs": self.new_runs,
            "failures": self.failures,
            "results": json.loads(self.table.to_json(orient="records")),
            "notes": self.findings.notes,
        }

    def save(self, folder: str | Path) -> None:
        """Write the report, its figures, the two tables and the record."""
        from bandwise.report.study import study_page

        folder = Path(folder)
        page, figures = study_page(self.findings)
        stale = set(_recorded_figures(folder / RECORD)) - set(figures)
        for name, content in figures.items():
            write_bytes(folder / FIGURES / name, content)
        for path in (folder / FIGURES).glob("*.svg"):
            if path.name in stale:
                path.unlink()
        record = json.dumps(self.record | {"figures": list(figures)}, indent=2, default=str)
        write_bytes(folder / RECORD, record.encode())
        write_csv(folder / RUNS, self.runs)
        write_csv(folder / SUMMARY, self.table)
        write_bytes(folder / REPORT, page.encode())


def study(
    name: str | Path, data: Data | None = None, output: str | Path | None = None, **options: Any
) -> StudyResult:
    """Run a preset (`honey`, `tobacco`, `blueberry` or `almond`) or a TOML file.

    `options` are the command's, such as `label="country"`, `quick=True` or `jobs=4`. With `output`, results
    are journalled in that folder as they finish, so that the same call does only what is missing.
    """
    design = read_design(study_file(name))
    chosen, shown = _options(design, options), StudyOptions.parse(options)
    if (data := design.data.get("path") if data is None else data) is None:
        raise InputError("The study has no data. Give DATA, or a path in the file's [data] table.")
    grids = _grids(design, chosen)
    parse_limits(chosen.grade_limits)
    _refuse_idle_options(shown, chosen, [experiment for experiment, _ in grids], data)
    folder = Path(output) if output else None
    inputs = [design.path, *input_files(data, chosen)]
    _check_folder(folder, inputs)
    with collect_notes() as notes:
        reader = max((variant.options for _, variants in grids for variant in variants), key=window_of)
        material = read_material(data, chosen, reader)
        _check_folder(folder, [*material.learner.training.files, *material.target.training.files])
        try:
            plans = [planned for grid in grids if (planned := plan_experiment(*grid, material))]
        except InputError as error:
            raise InputError(f"{design.path}, {error}") from None
        if not plans:
            raise InputError(
                f"{design.path}: a transfer needs data with other classes. Give --transfer DATA."
            )
        with Journal(folder / JOURNAL if folder else None) as journal:
            results, new_runs = finish_runs(plans, material, journal)
        for text in dict.fromkeys(text for result in results.values() for text in result.get("notes", [])):
            note(text)
        analyses = [Analysis(planned, results, material) for planned in plans]
        experiments = [experiment_findings(analysis) for analysis in analyses]
    training = material.learner.training
    command = command_line(["study", name, data_path(data) or "DATA", "-o", output or "DIR"], shown)
    trained_with = {json.dumps(result["versions"]) for result in results.values() if "versions" in result}
    record = {
        "format": FORMAT,
        "title": design.title,
        "command": command,
        "quick": chosen.quick,
        "data_sha256": material.digests[0],
        "transfer_sha256": material.digests[1] if chosen.transfer else None,
        "seeds": sorted({cell.run.options.seed for planned in plans for cell in planned.cells}),
        "versions": versions(),
        "versions_of_runs": [json.loads(text) for text in sorted(trained_with)],
        "options": chosen.model_dump(exclude_defaults=True),
        "experiments": [planned.experiment.model_dump() for planned in plans],
    }
    size = f"{len(training.y):,} spectra of {len(training.classes)} classes"
    findings = StudyFindings(
        title=design.title,
        about=design.about,
        data=f"{Path(training.name).name}: {size}, {training.axis}",
        grouping=training.grouping.reason,
        quick=chosen.quick,
        runs=len(results),
        experiments=experiments,
        failures=[failure for analysis in analyses for failure in analysis.failures()],
        notes=list(notes),
        record=record,
    )
    runs = pd.concat([analysis.runs() for analysis in analyses], ignore_index=True)
    table = pd.concat([analysis.table() for analysis in analyses], ignore_index=True)
    result = StudyResult(runs, table, findings, record, new_runs)
    if folder:
        result.save(folder)
    return result


def _options(design: Design, given: dict[str, Any]) -> StudyOptions:
    """Those of the file's [data] table, unless the call gives them too."""
    own = {key: value for key, value in design.data.items() if key != "path"}
    for name in own.keys() & {*StudyOptions.without, *NOT_ABOUT_DATA, *Experiment.model_fields} - {
        "transfer"
    }:
        raise InputError(f"{design.path}: '{name}' does not belong in [data]. Move it above that line.")
    try:
        StudyOptions.parse(own)
    except InputError as error:
        raise InputError(f"{design.path}, [data]: {str(error).removeprefix('--')}") from None
    return StudyOptions.parse(own | given)


def _grids(design: Design, options: StudyOptions) -> list[tuple[Experiment, list[Variant]]]:
    """The experiments to run. The file's other form, quick or full, is checked as well."""
    overrides = options.model_dump(include={"repeats", "protocol", "settings"}, exclude_none=True)
    experiments = design.experiments(options.quick, overrides)
    both = [*experiments, *design.experiments(not options.quick)]
    grids = []
    for experiment in both:
        with placed(f"{design.path}, '{experiment.title}'"):
            grids.append((experiment, variants_of(experiment, options.for_training())))
            for variant in grids[-1][1]:
                window_of(variant.options)
    check_settings_are_used(both, design.path)
    if all(one.selectors == [NONE] for one in both) and any("bands" in one.model_fields_set for one in both):
        raise InputError(f'{design.path}: bands needs a selector. Add one, as in selectors = "anova".')
    titles = [experiment.title for experiment in experiments]
    if len(set(titles)) < len(titles):
        raise InputError(f"{design.path}: two experiments have the same title. Give each its own.")
    return grids[: len(experiments)]


def _refuse_idle_options(
    given: StudyOptions, options: StudyOptions, experiments: list[Experiment], data: Data
) -> None:
    selects = any(experiment.selectors != [NONE] for experiment in experiments)
    grades = options.positive and any(experiment.needs_maps for experiment in experiments)
    needs = {
        **dict.fromkeys(NO_SELECTION, (selects, "a study with selectors")),
        "grade_limits": (grades, "--positive and a study that measures grades"),
        "transfer": (any(experiment.transfer for experiment in experiments), "a transfer experiment"),
        **dict.fromkeys(ABOUT_TRANSFER, (options.transfer, "the data that --transfer names")),
    }
    for name, (has_use, need) in needs.items():
        if name in options.model_fields_set and not has_use:
            raise InputError(f"{flag(name)} needs {need}. Leave it out.")
    if given.sample and not is_cubes(data):  # a file's own `sample` is for when the data is cubes
        raise InputError(f"--sample is for cubes, but {data_name(data)} holds spectra. Leave it out.")


def _check_folder(folder: Path | None, inputs: list[Path]) -> None:
    if folder is None:
        return
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the name of a folder for the study.")
    outputs = [folder / name for name in (REPORT, RUNS, SUMMARY, RECORD, JOURNAL)]
    check_outputs(outputs, inputs)
    if not (folder / JOURNAL).exists() and (taken := [path for path in outputs if path.exists()]):
        raise InputError(
            f"{taken[0]} would be replaced, and no study's journal is beside it. Choose another folder."
        )


def _recorded_figures(record: Path) -> list[str]:
    """Those of an earlier report in this folder, which must not pass for this one's."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return list(map(str, json.loads(record.read_bytes())["figures"]))
    return []
