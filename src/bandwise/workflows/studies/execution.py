"""Doing the runs that the journal lacks. Only this process writes to the journal."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from bandwise.data import collect_notes, counted, progress
from bandwise.data.feedback import logger
from bandwise.execution.journal import Journal, note_other_versions
from bandwise.execution.parallel import Workers
from bandwise.workflows.studies.material import Material
from bandwise.workflows.studies.plan import Planned
from bandwise.workflows.studies.runs import Run, perform_run

CHECKPOINTS = "checkpoints"


def finish_runs(
    plans: list[Planned], material: Material, journal: Journal
) -> tuple[dict[str, dict[str, Any]], int]:
    """Every run's result by key, and how many were done now. A run that failed before is tried again."""
    cells = [cell for planned in plans for cell in (*planned.cells, *planned.watched)]
    # Keys are hashes, so slow and quick runs are mixed, and the time left is estimated fairly.
    runs = {cell.run.key: cell.run for cell in sorted(cells, key=lambda cell: (cell.repeat, cell.run.key))}
    results = {key: kept for key in runs if (kept := journal.get(key)) and "failure" not in kept}
    note_other_versions(result["versions"]["bandwise"] for result in results.values())
    options = material.options
    folder = journal.path.with_name(CHECKPOINTS) if journal.path and not options.cluster else None
    missing = [_with_checkpoint(run, folder) for key, run in runs.items() if key not in results]
    done_before = f", of which the journal has {len(results):,}" if results else ""
    logger.warning(f"The study has {counted(len(runs), 'run')}{done_before}.")
    if not missing:
        return results, 0
    files = any(run.captures for run in missing)
    with (
        Workers(material, min(options.jobs, max(len(missing), 2)), options.cluster, files) as workers,
        progress("Runs", len(missing)) as advance,
        collect_notes() as notes,
    ):
        known = len(notes)
        for done in workers.run(perform_run, missing):
            result = done.result or {"failure": done.failure}
            results[done.item.key] = journal.put(done.item.key, result | {"notes": notes[known:]})
            known = len(notes)
            if done.item.checkpoint:
                done.item.checkpoint.unlink(missing_ok=True)
            advance()
    if folder:
        with suppress(OSError):  # it may hold another grid's unfinished run
            folder.rmdir()
    return results, len(missing)


def _with_checkpoint(run: Run, folder: Path | None) -> Run:
    """One run with a paper's settings can take hours, so it resumes too."""
    return replace(run, checkpoint=folder / run.key) if folder and run.options.protocol == "paper" else run
