"""Doing one task for each capture, and telling the user what was met on the way."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from bandwise.data import InputError, listing, note, progress
from bandwise.imaging.scene import Faults
from bandwise.workflows.cubes.sources import Source

Result = TypeVar("Result")


def for_each_capture(
    task: Callable[[Source], Result], sources: Sequence[Source], description: str
) -> tuple[list[Result], list[str]]:
    """The results, and a message for each capture that failed. Where all fail, the job does."""
    results, failures = [], []
    with progress(description, len(sources)) as advance:
        for source in sources:
            try:
                results.append(task(source))
            except InputError as error:
                named = len(sources) == 1 or str(source.file) in str(error)
                failures.append(str(error) if named else f"{source.name}: {error}")
            advance()
    if not results:
        others = f" None of the other {len(failures) - 1:,} captures could be used either."
        raise InputError(failures[0] + others * (len(failures) > 1))
    return results, failures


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
