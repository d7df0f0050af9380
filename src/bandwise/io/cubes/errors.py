"""One message for every way in which a library can fail on a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bandwise.data import InputError, missing_file


@contextmanager
def reading_as(kind: str, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise missing_file(path) from None
    except Exception as error:  # decoders raise nearly any type on damaged bytes
        raise InputError(
            f"{path} cannot be read as {kind}: {str(error).rstrip('.') or type(error).__name__}. "
            "Copy or export it again."
        ) from error
