"""A saved model, moved to another instrument or brought up to date."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Unpack, cast

from pydantic import Field

from bandwise.data import collect_notes
from bandwise.datasets.inputs import Data, Input
from bandwise.datasets.standards import read_standards
from bandwise.io.writing import write_together
from bandwise.runtime.model import Model, load
from bandwise.tasks import TASKS
from bandwise.tasks.quantities import Quantities
from bandwise.training.transfer.material import Material, training_set
from bandwise.training.transfer.methods import AUTO, NOTHING, check_method
from bandwise.training.transfer.run import Transferred, transfer_model
from bandwise.workflows.keywords import Chosen, command_line, spelled_out
from bandwise.workflows.options import LabelOptions, Output, ReadingOptions, SeedOptions, ValueOptions
from bandwise.workflows.train import check_model_output, report_path


class TransferOptions(LabelOptions, ValueOptions, SeedOptions, ReadingOptions, total=False):
    method: Annotated[str, Field(AUTO), "One method, by name. Default: all that the data allows, blended."]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TransferResult(Transferred):
    """The new `model`, with held-out `scores` and `scores_before` where the new samples have answers, and `notes`."""

    notes: list[str]
    command: str  # that repeats the run

    def __repr__(self) -> str:
        return f"TransferResult({self.model!r}, {self.scores or 'no answers to score it on'})"

    def summary(self) -> dict[str, Any]:
        """The object that the command prints as JSON."""
        info, standards, compared = self.model.info, self.material.standards, self.comparison
        return {
            **TASKS[info.task].summary(info, self.scores),
            "validated": info.ancestry[-1].validated,
            "standards": standards.samples,
            "paired": standards.old is not None,
            "against": compared and ("answers" if standards.answered.any() else "old instrument"),
            "before": compared and self.figures(compared.by_method[NOTHING]),
            "after": compared and self.figures(compared.held_out),
            "methods": self.methods().drop(columns="what it is", errors="ignore").to_dict("records"),
            "unknown_before": self.unknown_before,
            "mismatched": [] if standards.suspects is None else standards.suspects.to_dict("records"),
            "bands": info.axis,
            "unit": info.unit,
            "advice": self.advice(),
            "notes": self.notes,
        }

    def report(self) -> str:
        """The report, as one self-contained HTML page."""
        from bandwise.report.transfer import transfer_page

        return transfer_page(self, self.notes, self.command)

    def save(self, path: str | Path) -> None:
        """Write the model, and its report beside it: both or neither."""
        check_model_output(path, [])
        write_together({Path(path): self.model.content, report_path(Path(path)): self.report().encode()})


@spelled_out
def transfer(
    model: Model | str | Path,
    output: Output = None,
    *,
    new: Data,
    old: Data | None = None,
    training: Data | None = None,
    **options: Unpack[TransferOptions],
) -> TransferResult:
    """Make a model for another instrument or season, from a few samples measured there.

    Example:
        >>> result = bandwise.transfer("corn.onnx", "plant.onnx", old="lab.csv", new="plant.csv")
        >>> result.methods()

    Args:
        model: A saved model.
        output: Where to save the new model (.onnx). Its report goes beside it.
        new: Spectra from the new instrument. The options on reading and on choosing rows are for these.
        old: The same samples on the model's instrument, paired by their ids, or else in order.
        training: The data that the model was trained on.
    """
    chosen, base = Chosen(TransferOptions, options), load(model)
    check_method(chosen["method"])
    on_new = chosen.input(new)
    on_old, trained_on = (None if data is None else _beside(on_new, data) for data in (old, training))
    inputs = {"old": on_old, "new": on_new, "training": trained_on}
    path = check_model_output(
        output, [base.path, *(file for one in inputs.values() if one for file in one.files())]
    )
    task = TASKS[base.info.task].as_trained(base.info)
    with collect_notes() as notes:
        named = chosen.alternative(TASKS, base.info.task)
        standards = read_standards(base, named, on_new, on_old, bool(chosen["label"] or chosen["value"]))
        if chosen["censored"]:  # the model was trained with such a rule, or its data has no such values
            task = replace(cast(Quantities, task), censored=chosen["censored"])
        dataset = training_set(base, trained_on, task, chosen["seed"]) if trained_on else None
        check_model_output(path, dataset.files if dataset else [])
        moved = transfer_model(Material(base, standards, dataset, chosen["seed"]), named, chosen["method"])
    files = {name: one.path or name.upper() for name, one in inputs.items() if one}
    command = command_line(
        ["transfer", base.path or "MODEL", "-o", path or "new.onnx"], files | chosen.changed
    )
    result = TransferResult(**vars(moved), notes=list(notes), command=command)
    if path:
        result.save(path)
    return result


def _beside(new: Input, data: Data) -> Input:
    """Data of the old instrument shares the column of sample ids, and no other option."""
    return Input(data, group=new.group, exact_labels=new.exact_labels)
