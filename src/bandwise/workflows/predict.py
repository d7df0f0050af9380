"""Verdicts for new spectra or cubes. What only cubes need is imported late, so that a table's job starts fast."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np
import pandas as pd

from bandwise import io
from bandwise.data import InputError, Spectra, collect_notes, find_column, option
from bandwise.data.labels import spelling_key
from bandwise.datasets.inputs import Data, Input
from bandwise.io.tables.frame import with_index
from bandwise.io.writing import (
    check_not_another_kind,
    check_not_inputs,
    check_outputs,
    keep_added_columns,
    write_csv,
)
from bandwise.runtime.heads import Head
from bandwise.runtime.model import Model, load, rename_clashes
from bandwise.runtime.rules import Criteria, Rule
from bandwise.runtime.samples import first_scans, sample_verdicts
from bandwise.runtime.verdicts import Verdicts
from bandwise.workflows.keywords import Chosen, spelled_out
from bandwise.workflows.options import CubeOptions, JudgingOptions, Output, ReadingOptions, WorkerOptions

if TYPE_CHECKING:
    from bandwise.datasets.captures import Source
    from bandwise.imaging.scene import Faults
    from bandwise.report.map_files import OutputPlan


class PredictOptions(CubeOptions, JudgingOptions, WorkerOptions, ReadingOptions, total=False):
    group: Annotated[
        str | None,
        "For spectra: give one verdict for each sample, whose scans share this column. Default: for each scan.",
    ]


@dataclass(frozen=True, eq=False)
class Prediction:
    table: pd.DataFrame  # one row per spectrum, or per object of the cubes
    head: Head  # that wrote its verdicts
    written: list[Path] = field(default_factory=list)
    failures: list[str] = field(
        default_factory=list
    )  # one message per capture or file that could not be done
    maps: dict[str, Any] = field(default_factory=dict)  # by capture, where no output was named
    graded: bool = False
    has_objects: bool = False
    has_limits: bool = False  # on the quantities of a table
    shifted: bool | None = None  # whether the batch as a whole is unlike the training data

    def summary(self) -> dict[str, Any]:
        unknown = self.table["is_unknown"].astype(bool)
        return {
            "rows": len(self.table),
            **self.head.summary(self.table),
            "unknown": float(unknown.mean()) if len(unknown) else 0.0,
            "shifted": self.shifted,
            **(
                {"rejected": int(self.table["rejected"].sum())} if self.has_objects or self.has_limits else {}
            ),
            **({"grades": self.table["grade"].value_counts().to_dict()} if self.graded else {}),
            "written": [str(path) for path in self.written],
            "failures": self.failures,
        }


@spelled_out
def predict(
    model: Model | str | Path, data: Data, output: Output = None, **options: Unpack[PredictOptions]
) -> Prediction:
    """Judge spectra, or map cubes and judge their objects.

    Example:
        >>> bandwise.predict("oils.onnx", "new.csv").table[["class", "confidence"]]

    Args:
        model: A `Model`, or its file.
        data: A table, a folder of spectra, a cube or a capture sheet; or `Spectra`, a `Cube` or a DataFrame.
        output: For spectra, a CSV. For cubes, a map (.png or .hdr), a table of objects (.csv) or a folder.
    """
    chosen, model, path = Chosen(PredictOptions, options), load(model), Path(output) if output else None
    given = chosen.input(data)
    with collect_notes():
        if given.is_cubes and given.group:
            raise InputError(
                f"{option('group')} pools the scans of a table. In cubes each object has one verdict."
            )
        if given.is_cubes:
            return _predict_captures(model, given, path, chosen)
        rules = () if model.head.votes else Criteria.asked(model, chosen["reject"]).rules
        limits = [rule for rule in rules if rule.test in ("<", ">")]
        served = {"reject"} if limits and len(limits) == len(rules) else set()
        for name in sorted((chosen.changed.keys() - served) & JudgingOptions.__annotations__.keys()):
            raise InputError(f"{option(name)} is about objects, so it needs cubes. Leave it out.")
        if chosen.changed.keys() & {"jobs", "cluster"}:
            raise InputError(
                f"{option('jobs')} and {option('cluster')} share out captures, so they need cubes."
            )
        if path:
            check_outputs([path], [model.path, *given.files()])
            check_not_another_kind(path, ".csv", "a table of verdicts")
        spectra = given.spectra(model.axis, model.info.signal, keep_damaged=True)
        verdicts = model.judge(spectra)
        if given.group:
            table = _sample_table(model, spectra, verdicts, given.group)
        else:
            table = with_index(model.table(spectra, verdicts), data, spectra)
    table = _with_limits(table, limits) if limits else table
    if path:
        write_csv(path, table, "%.6g")
    return Prediction(
        table,
        model.head,
        [path] if path else [],
        list(spectra.unread.values()),
        has_limits=bool(limits),
        shifted=verdicts.shifted,
    )


def _with_limits(table: pd.DataFrame, limits: list[Rule]) -> pd.DataFrame:
    """Rows of quantities are rejected as objects are: where they are unknown, or past a limit."""
    passed = [table[f"predicted_{rule.name}"].map(rule.is_passed_by) for rule in limits]
    reasons = np.select(
        [table["is_unknown"], *passed], [table["reason"], *(rule.text for rule in limits)], ""
    )
    return rename_clashes(table, ["rejected"]).assign(reason=reasons, rejected=reasons != "")


def _sample_table(model: Model, spectra: Spectra, scans: Verdicts, group: str) -> pd.DataFrame:
    """A row for each sample, with the columns on which its scans agree. A scan without a name stands alone."""
    names = pd.Series(spectra.column(group))
    keys = names.map(spelling_key).where(names != "", names.index.to_series())
    samples = pd.factorize(keys)[0]
    agreed = spectra.meta.groupby(samples).nunique().max() <= 1
    agreed[find_column(spectra.meta.columns, group, spectra.name)] = True
    first = spectra[first_scans(samples)]
    counts = {"scans": np.bincount(samples), "unknown_scans": np.bincount(samples, scans.unknown).astype(int)}
    described = replace(first, meta=first.meta.loc[:, agreed].assign(**counts))
    return model.table(described, sample_verdicts(model.head, scans, samples))


def _predict_captures(model: Model, given: Input, output: Path | None, chosen: Chosen) -> Prediction:
    from bandwise.datasets.captures import find_sources, for_each_capture, job_files, note_empty, note_faults
    from bandwise.datasets.object_sheets import with_labels
    from bandwise.report.map_files import OutputPlan

    sources, criteria = find_sources(given), chosen.fill(Criteria.asked, model=model)
    plan = OutputPlan(output, len(sources) > 1, model.head.votes) if output else None
    if plan:
        maps = [path for source in sources if (files := plan.maps(source)) for path in files.paths()]
        outputs = [*maps, plan.table]
        check_outputs(outputs, [model.path, *job_files(given, sources)], named=outputs[0] == output)
    if sheet := chosen["labels"]:
        io.read_sheet(sheet)  # a bad sheet is refused before the long work
    task = partial(_predict_capture, model, given, criteria, plan)
    done, failures = for_each_capture(task, sources, "Mapping captures", chosen["jobs"], chosen["cluster"])
    note_faults([faults for _, _, faults in done])
    note_empty([name for name, part, _ in done if part.table.empty])
    table = pd.concat([part.table for _, part, _ in done], ignore_index=True)
    if sheet and len(table):
        table = with_labels(table, sheet)
    written = [path for _, part, _ in done for path in part.written]
    if plan:
        keep_added_columns(plan.table, table.columns)
        write_csv(plan.table, table, "%.6g")
        written.append(plan.table)
    kept = {name: found for _, part, _ in done for name, found in part.maps.items()}
    return Prediction(
        table, model.head, written, failures, kept, graded=criteria.grading is not None, has_objects=True
    )


def _predict_capture(
    model: Model, given: Input, criteria: Criteria, plan: "OutputPlan | None", source: "Source"
) -> tuple[str, Prediction, "Faults"]:
    """The whole task for one capture. It writes its own maps, so that only a small table comes back."""
    from bandwise.datasets.captures import with_sheet_columns
    from bandwise.datasets.mapping import map_capture
    from bandwise.runtime.cube_input import scene_for

    opened, files = source.open(), plan.maps(source) if plan else None
    written = files.paths() if files else []
    check_not_inputs([*written, plan.table] if plan else [], source.files(*opened))
    scene = scene_for(model, *opened)
    mapped, table = map_capture(model, given, criteria, source, scene)
    found = mapped.map if model.head.votes or (plan and not files) else mapped.value_map(model)
    if files:
        files.write(found, mapped.objects, table)
    part = Prediction(
        with_sheet_columns(table, source), model.head, written, maps={} if plan else {source.name: found}
    )
    return source.name, part, scene.faults(mapped.saturated)
