"""Doing one task for each capture, and telling the user what was met on the way."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from bandwise.data import Cube, InputError, listing, note, progress
from bandwise.execution.parallel import Workers
from bandwise.imaging.scene import Faults
from bandwise.workflows.cubes.sources import Source
from bandwise.workflows.options import WorkerOptions

Result = TypeVar("Result")


def for_each_capture(
    task: Callable[[Source], Result], sources: Sequence[Source], description: str, options: WorkerOptions
) -> tuple[list[Result], list[str]]:
    """The results, and a message for each capture that failed. Where all fail, the job does."""
    # An opened cube stays here: sending it to a worker would copy all of it.
    cluster = None if isinstance(sources[0].data, Cube) else options.cluster
    results: dict[int, Result] = {}
    failures: dict[int, str] = {}
    with (
        Workers(task, min(options.jobs, len(sources)), cluster, files=True) as workers,
        progress(description, len(sources)) as advance,
    ):
        for done in workers.run(_perform, sources):
            if done.result is not None:
                results[done.index] = done.result
            elif isinstance(done.error, InputError):
                named = len(sources) == 1 or str(done.item.file) in str(done.error)
                failures[done.index] = str(done.error) if named else f"{done.item.name}: {done.error}"
            elif done.error:
                raise done.error
            advance()
    if not results:
        others = f" None of the other {len(failures) - 1:,} captures could be used either."
        raise InputError(failures[0] + others * (len(failures) > 1))
    return [results[index] for index in sorted(results)], [failures[index] for index in sorted(failures)]


def _perform(task: Callable[[Source], Result], source: Source) -> Result:
    return task(source)


def note_faults(faults: Sequence[Faults]) -> None:
    saturated, dead, unlit = zip(*faults, strict=True)
    if any(saturated):
        among = f" in {sum(map(bool, saturated)):,} of {len(faults):,} captures" * (len(faults) > 1)
        note(f"Saturated pixels masked{among}: {sum(saturated):,}.")
    most = " (the most in one capture)" * (len(set(dead)) > 1)
    if any(dead):
        note(f"Dead detector elements interpolated from neighbouring columns: {max(dead):,}{most}.")
    if any(unlit):
        note(f"Columns masked because the white reference has no signal there: {max(unlit):,}.")


def note_empty(names: Sequence[str]) -> None:
    if names:
        note(
            f"No object stands out from the background in {listing(names)}; --background or --mask sets one."
        )
