"""A grid of experiments on the user's data, which resumes after any interruption."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

import pandas as pd
from pydantic import Field

from bandwise.data import InputError, collect_notes, listing, note, option
from bandwise.data.errors import placed
from bandwise.data.labels import find_class
from bandwise.datasets.dataset import Dataset
from bandwise.datasets.inputs import Data, Input
from bandwise.datasets.loading import load_dataset
from bandwise.execution.journal import Journal
from bandwise.io.own_files import recorded_figures
from bandwise.io.writing import check_not_inputs, check_outputs, dump_csv, replacing_together, write_bytes
from bandwise.runtime.grading import parse_limits
from bandwise.studies.analysis import Analysis
from bandwise.studies.design import (
    FORMAT,
    MOST_REPEATS,
    NO_SELECTION,
    NONE,
    Design,
    Experiment,
    checked_grids,
    read_design,
    study_file,
)
from bandwise.studies.findings import StudyFindings, experiment_findings
from bandwise.studies.material import Material, cropped, usual_range
from bandwise.studies.plan import Planned, plan_experiment, runs_in_order
from bandwise.studies.runs import finish_runs
from bandwise.tasks import TASKS
from bandwise.tasks.base import Task
from bandwise.tasks.classes import Classes
from bandwise.training.export import versions
from bandwise.training.spec import ModelSpec
from bandwise.tuning.search import MOST_TRIALS
from bandwise.workflows.extract import ExtractOptions, extract
from bandwise.workflows.keywords import Chosen, command_line, keywords, spelled_out
from bandwise.workflows.options import File, GradeOptions, Output, WorkerOptions
from bandwise.workflows.train import CameraOptions, DatasetOptions, SettingOptions, TrainOptions

REPORT, RUNS, SUMMARY, RECORD = "report.html", "runs.csv", "summary.csv", "record.json"
JOURNAL, FIGURES = "journal.sqlite", "figures"
NOT_ABOUT_DATA = ("settings", "quick", "jobs", "cluster")
OVERRIDES = {"repeats", "trials", "protocol", "settings"}  # of every experiment's own values


class StudyOptions(DatasetOptions, SettingOptions, CameraOptions, GradeOptions, WorkerOptions, total=False):
    quick: Annotated[bool, Field(False), "A smaller grid with short training, for a first look."]
    repeats: Annotated[int | None, Field(ge=1, le=MOST_REPEATS), "Repeats, in place of the file's."]
    trials: Annotated[
        int | None, Field(ge=1, le=MOST_TRIALS), "Trials of each search, in place of the file's."
    ]
    protocol: Annotated[Literal["default", "paper"] | None, "Training settings, in place of the file's."]
    positive: Annotated[str | None, "The class whose F1, detections and grades are measured."]
    crop: Annotated[str | None, "Use only this range of the spectra, such as 450-1000, or none to use all."]
    sample: Annotated[str | None, "For cubes: draw groups of pixels as extract does, as in 25x30."]
    transfer: Annotated[File, "Data with other classes, for a transfer experiment."]
    transfer_mask: Annotated[File, "The mask of that data, if it is one cube."]
    transfer_label: Annotated[str | None, "The class column of that data. Default: as for the study's data."]
    transfer_group: Annotated[str | None, "The sample column of that data. Default: as for the study's data."]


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
        """The object that the command prints as JSON."""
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
        files = [folder / name for name in (REPORT, RUNS, SUMMARY, RECORD)]
        check_outputs([*files, *(folder / FIGURES / name for name in figures)], named=False)
        stale = set(recorded_figures(folder / RECORD)) - set(figures)  # they must not pass for this report's
        for name, content in figures.items():
            write_bytes(folder / FIGURES / name, content)
        for path in (folder / FIGURES).glob("*.svg"):
            if path.name in stale:
                path.unlink()
        record = json.dumps(self.record | {"figures": list(figures)}, indent=2, default=str)
        write_bytes(folder / RECORD, record.encode())
        with replacing_together(*files[:3]) as (report, runs, summary):
            report.write_bytes(page.encode())
            dump_csv(runs, self.runs)
            dump_csv(summary, self.table)


@spelled_out
def study(
    name: str | Path, data: Data | None = None, output: Output = None, **options: Unpack[StudyOptions]
) -> StudyResult:
    """Run a paper's whole comparison, or your own.

    Example:
        >>> bandwise.study("honey", "oils.csv", "oils-study", label="country", quick=True).table

    Args:
        name: A preset (`honey`, `tobacco`, `blueberry`, `almond` or `calibration`), or a TOML file.
        data: Labelled spectra or cubes, as for `train`. Default: the path in the file's [data] table.
        output: A folder. Results are journalled there as they finish, so the same call does only what is missing.
    """
    design = read_design(study_file(name))
    chosen, shown = Chosen(StudyOptions, _data_options(design) | options), Chosen(StudyOptions, options)
    if (data := design.data.get("path") if data is None else data) is None:
        raise InputError("The study has no data. Give DATA, or a path in the file's [data] table.")
    given, folder = chosen.input(data), Path(output) if output else None
    task = chosen.alternative(TASKS, "classes" if chosen["value"] is None else "quantities")
    # The protocol and the settings reach a run through its experiment.
    base = chosen.fill(ModelSpec, task=task.name, protocol="default", settings={})
    overrides = {name: chosen[name] for name in chosen.changed.keys() & OVERRIDES}
    grids = checked_grids(design, base, chosen["quick"], overrides)
    specs = [variant.spec for _, variants in grids for variant in variants]
    for spec in [] if chosen["cluster"] else specs:  # a cluster's GPUs cannot be seen from here
        spec.check_device()
    parse_limits(chosen["grade_limits"])
    _refuse_idle_options(chosen, [experiment for experiment, _ in grids])
    if shown["sample"] and not given.is_cubes:  # a file's own `sample` is for when the data is cubes
        raise InputError(f"{option('sample')} is for cubes, but {given.name} holds spectra. Leave it out.")
    _check_folder(folder, [design.path, chosen["transfer"], chosen["transfer_mask"], *given.files()])
    with collect_notes() as notes:
        material = _read_material(given, task, chosen, max(spec.window for spec in specs), design)
        _check_folder(folder, [*material.dataset.files, *material.target.files])
        try:
            plans = [planned for grid in grids if (planned := plan_experiment(*grid, material))]
        except InputError as error:
            raise InputError(f"{design.path}, {error.marked}") from None
        if not plans:
            raise InputError(
                f"{design.path}: a transfer needs data with other classes. Give {option('transfer', 'DATA')}."
            )
        with Journal(folder / JOURNAL if folder else None) as journal:
            results, new_runs = finish_runs(
                runs_in_order(plans), material, journal, chosen["jobs"], chosen["cluster"]
            )
        for text in dict.fromkeys(text for result in results.values() for text in result.get("notes", [])):
            note(text)
        analyses = [Analysis(planned, results, material) for planned in plans]
        experiments = [experiment_findings(analysis) for analysis in analyses]
    dataset = material.dataset
    command = command_line(["study", name, given.path or "DATA", "-o", output or "DIR"], shown.changed)
    record = {"format": FORMAT, "title": design.title, "command": command} | _record(
        chosen, material, plans, results
    )
    names = dataset.target.names
    size = f"{len(dataset):,} spectra " + (
        f"with {listing(names)}" if chosen["value"] else f"of {len(names)} classes"
    )
    findings = StudyFindings(
        title=design.title,
        about=design.about,
        data=f"{Path(dataset.name).name}: {size}, {dataset.axis}",
        grouping=dataset.grouping.reason,
        quick=chosen["quick"],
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


def _data_options(design: Design) -> dict[str, Any]:
    own = {key: value for key, value in design.data.items() if key != "path"}
    of_models = keywords(TrainOptions).keys() - keywords(StudyOptions).keys()
    for name in own.keys() & {*of_models, *NOT_ABOUT_DATA, *Experiment.model_fields} - {"transfer"}:
        raise InputError(f"{design.path}: '{name}' does not belong in [data]. Move it above that line.")
    with placed(f"{design.path}, [data]"):
        Chosen(StudyOptions, own)
    return own


def _refuse_idle_options(chosen: Chosen, experiments: list[Experiment]) -> None:
    selects = any(experiment.selectors != [NONE] for experiment in experiments)
    grades = chosen["positive"] and any(experiment.needs_maps for experiment in experiments)
    transfers = chosen["value"] is None and any(experiment.transfer for experiment in experiments)
    about_transfer = ("transfer_mask", "transfer_label", "transfer_group")
    needs = {
        **dict.fromkeys(NO_SELECTION, (selects, "a study with selectors")),
        "trials": (any(experiment.tuned for experiment in experiments), "a study with a tuned model"),
        "grade_limits": (grades, f"{option('positive')} and a study that measures grades"),
        "transfer": (transfers, "a transfer experiment on classes"),
        **dict.fromkeys(about_transfer, (chosen["transfer"], f"the data that {option('transfer')} names")),
    }
    for name, (has_use, need) in needs.items():
        if name in chosen.changed and not has_use:
            raise InputError(f"{option(name)} needs {need}. Leave it out.")


def _read_material(given: Input, task: Task, chosen: Chosen, window: int, design: Design) -> Material:
    crop = chosen["crop"]

    def narrow(dataset: Dataset) -> Dataset:
        nonlocal crop  # the study's own data settles it for the transfer's too
        crop = crop or usual_range(dataset.axis, design.tables.usual_crop) or NONE
        return cropped(dataset, crop)

    def read(given: Input, task: Task) -> Dataset:
        return load_dataset(given, task, chosen["seed"], narrow, window)

    source = _sampled(given, chosen) if chosen["sample"] and given.is_cubes else given
    dataset = target = read(source, task)
    if chosen["transfer"]:
        label, group = (None, None) if chosen["transfer_mask"] else (chosen["label"], chosen["group"])
        other = Input(
            chosen["transfer"], group=chosen["transfer_group"] or group, mask=chosen["transfer_mask"]
        )
        try:
            target = read(other, Classes(chosen["transfer_label"] or label))
        except InputError as error:
            named = f" {option('transfer_label')} and {option('transfer_group')} name its columns." * (
                "column" in str(error)
            )
            raise InputError(f"{option('transfer')}: {error.marked}{named}") from None
    positive = chosen["positive"] and find_class(
        chosen["positive"], dataset.target.names, f"{option('positive')}: {dataset.name}"
    )
    captures = (
        replace(given, data=given.path) if given.path else None
    )  # an opened cube would be copied to workers
    material = Material(dataset, target, captures, positive, chosen["grade_limits"], chosen["seed"])
    if chosen["transfer"] and len(set(material.digests)) == 1:
        raise InputError(
            f"{option('transfer', chosen['transfer'])} holds the study's own data, so the features would be learned "
            "from the test samples. Give other data."
        )
    return material


def _sampled(given: Input, chosen: Chosen) -> Input:
    """Cleaned means of groups of pixels. Those of one capture stay together."""
    shared = chosen.changed.keys() & keywords(ExtractOptions).keys() - {"jobs", "cluster"}
    extraction = extract(given.data, **{name: chosen[name] for name in shared})
    for failure in extraction.failures:
        note(f"Left out: {failure}")
    columns = [str(column).casefold() for column in extraction.spectra.meta.columns]
    group = given.group or next((name for name in ("group", "sample") if name in columns), "capture")
    return Input(replace(extraction.spectra, path=given.path), group=group, exact_labels=given.exact_labels)


def _record(
    chosen: Chosen, material: Material, plans: list[Planned], results: dict[str, Any]
) -> dict[str, Any]:
    trained_with = {json.dumps(result["versions"]) for result in results.values() if "versions" in result}
    return {
        "quick": chosen["quick"],
        "data_sha256": material.digests[0],
        "transfer_sha256": material.digests[1] if chosen["transfer"] else None,
        "seeds": sorted({cell.run.spec.seed for planned in plans for cell in planned.cells}),
        "versions": versions(),
        "versions_of_runs": [json.loads(text) for text in sorted(trained_with)],
        "options": chosen.changed,
        "experiments": [planned.experiment.model_dump() for planned in plans],
    }


def _check_folder(folder: Path | None, inputs: list[Path]) -> None:
    if folder is None:
        return
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give the name of a folder for the study.")
    outputs = [folder / name for name in (REPORT, RUNS, SUMMARY, RECORD)]
    check_not_inputs([*outputs, folder / JOURNAL], inputs)
    if not (folder / JOURNAL).exists() and (taken := [path for path in outputs if path.exists()]):
        raise InputError(
            f"{taken[0]} would be replaced, and no study's journal is beside it. Choose another folder."
        )
    check_outputs(outputs, named=False)
