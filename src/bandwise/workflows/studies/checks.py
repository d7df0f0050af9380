"""A study's options and grids, checked against each other before any data is read."""

from typing import Any

from bandwise.data import InputError
from bandwise.data.errors import placed
from bandwise.workflows.fitting.fits import window_of
from bandwise.workflows.inputs import Data, data_name, is_cubes
from bandwise.workflows.options import flag
from bandwise.workflows.studies.design import NONE, Design, Experiment
from bandwise.workflows.studies.options import NO_SELECTION, StudyOptions
from bandwise.workflows.studies.variants import Variant, check_settings_are_used, variants_of

NOT_ABOUT_DATA = ("settings", "quick", "repeats", "protocol", "jobs", "cluster")
ABOUT_TRANSFER = ("transfer_mask", "transfer_label", "transfer_group")


def study_options(design: Design, given: dict[str, Any]) -> StudyOptions:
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


def checked_grids(design: Design, options: StudyOptions) -> list[tuple[Experiment, list[Variant]]]:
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


def refuse_idle_options(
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
