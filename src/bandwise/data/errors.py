"""The error for bad input, and the wording that its messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from typing import TYPE_CHECKING

from bandwise.data.options import as_key, options_in, spelled
from bandwise.data.wording import listing

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the place and the remedy.

    Attributes:
        options: The keywords of the options that the message names.
        marked: The message before its options are spelled. Quote this inside another error.
        choices: The values that the option could take, where the file alone knows them, such as its sheets.
    """

    def __init__(self, marked: str, choices: Iterable[str] = ()) -> None:
        super().__init__(marked)
        self.choices = list(choices)
        self.marked, self.options = marked, options_in(marked)

    def __str__(self) -> str:
        return spelled(self.marked)


@contextmanager
def placed(prefix: object) -> Iterator[None]:
    """Say where in a file an error inside the block arose. Options are spelled as a file has them."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {spelled(error.marked, as_key)}") from None


def missing_file(path: object) -> InputError:
    return InputError(f"{path} does not exist. Check the name and the folder.")


def unknown_name(kind: str, name: str, choices: Iterable[str], where: object = None) -> InputError:
    """The error for a name that is not among the choices, with the nearest one."""
    known = list(choices)
    message = f"{where}: there is no {kind} '{name}'." if where else f"There is no {kind} '{name}'."
    if close := get_close_matches(name, known, n=1):
        message += f" Did you mean '{close[0]}'?"
    return InputError(message + (f" Choose from: {listing(known, 24)}." if known else " There are none."))


def why_invalid(error: "ValidationError") -> str:
    """pydantic's first objection as a clause, such as 'it should be greater than 0'."""
    first, *later = error.errors()
    wishes = [first["msg"].removeprefix("Value error, ").replace("Input should", "it should")]
    # A value that may have one of several types has a fault for each.
    same_value = (fault for fault in later if fault["loc"][:-1] == first["loc"][:-1] != ())
    wishes += [fault["msg"].removeprefix("Input should be ") for fault in same_value]
    return ", or ".join(dict.fromkeys(wishes))


def require_extra(module: str, extra: str, first: str = "") -> None:
    """Refuse, with the command that installs it, where an optional dependency is absent."""
    if find_spec(module) is None:
        raise InputError(
            f"This needs the extra '{extra}', since {module} is not installed. {first}"
            f'In the bandwise source folder, run: pip install ".[{extra}]"'
        )
