"""The stream of JSON lines that `sort` writes."""

import errno
import json
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TextIO

from bandwise.data import InputError, note
from bandwise.runtime.sorting import SortedObject
from bandwise.workflows.sorting.stopping import StopRequests


def write_objects(finished: Iterable[list[SortedObject]], output: Path | TextIO, stop: StopRequests) -> bool:
    """Unlike every other output, this one is read while it grows. False where its reader has gone."""
    try:
        with _opened(output) as file:
            for records in finished:
                with stop.writing():
                    file.write("".join(f"{json.dumps(record)}\n" for record in records))
                    file.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL
            name = output if isinstance(output, Path) else "The output"
            raise InputError(
                f"{name} cannot be written: {error.strerror}. Free some space, or write elsewhere."
            ) from None
        note("The reader of the output has closed it or stopped reading, so sorting stopped.")
        return False
    return True


def _opened(output: Path | TextIO) -> AbstractContextManager[TextIO]:
    if not isinstance(output, Path):
        return nullcontext(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    return output.open("w", encoding="utf-8", newline="\n")
