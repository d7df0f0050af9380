"""A grid of experiments on the user's data, which resumes after any interruption."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise.data import InputError, collect_notes, note, require_extra
from bandwise.execution.journal import Journal
from bandwise.report.study_findings import StudyFindings
from bandwise.workflows.cubes.grading import parse_limits
from bandwise.workflows.fitting.estimators import uses_torch
from bandwise.workflows.fitting.fits import window_of
from bandwise.workflows.inputs import Data, data_path, input_files
from bandwise.workflows.record import command_line, versions
from bandwise.workflows.studies.analysis import Analysis
from bandwise.workflows.studies.checks import checked_grids, refuse_idle_options, study_options
from bandwise.workflows.studies.design import FORMAT, read_design
from bandwise.workflows.studies.execution import finish_runs
from bandwise.workflows.studies.findings import experiment_findings
from bandwise.workflows.studies.material import read_material
from bandwise.workflows.studies.options import StudyOptions, study_file
from bandwise.workflows.studies.plan import plan_experiment
from bandwise.workflows.studies.result import JOURNAL, StudyResult, check_folder


def study(
    name: str | Path, data: Data | None = None, output: str | Path | None = None, **options: Any
) -> StudyResult:
    """Run a preset (`honey`, `tobacco`, `blueberry` or `almond`) or a TOML file.

    `options` are the command's, such as `label="country"`, `quick=True` or `jobs=4`. With `output`, results
    are journalled in that folder as they finish, so that the same call does only what is missing.
    """
    design = read_design(study_file(name))
    chosen, shown = study_options(design, options), StudyOptions.parse(options)
    if (data := design.data.get("path") if data is None else data) is None:
        raise InputError("The study has no data. Give DATA, or a path in the file's [data] table.")
    grids = checked_grids(design, chosen)
    if any(uses_torch(variant.options) for _, variants in grids for variant in variants):
        require_extra("torch", "deep")
    parse_limits(chosen.grade_limits)
    refuse_idle_options(shown, chosen, [experiment for experiment, _ in grids], data)
    folder = Path(output) if output else None
    inputs = [design.path, *input_files(data, chosen)]
    check_folder(folder, inputs)
    with collect_notes() as notes:
        reader = max((variant.options for _, variants in grids for variant in variants), key=window_of)
        material = read_material(data, chosen, reader)
        check_folder(folder, [*material.learner.training.files, *material.target.training.files])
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
