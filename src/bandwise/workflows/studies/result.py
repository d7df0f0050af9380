"""What a study found, and the folder that it is saved in."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bandwise.data import InputError
from bandwise.io.writing import check_outputs, write_bytes, write_csv
from bandwise.report.study_findings import StudyFindings

REPORT, RUNS, SUMMARY, RECORD = "report.html", "runs.csv", "summary.csv", "record.json"
JOURNAL, FIGURES = "journal.sqlite", "figures"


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


def check_folder(folder: Path | None, inputs: list[Path]) -> None:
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
