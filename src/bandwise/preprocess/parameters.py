"""Checking an estimator's parameters against its constructor's annotations."""

import inspect
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from bandwise.data import InputError
from bandwise.data.errors import why_invalid


def check_parameters(estimator: Any) -> None:
    """Raise InputError for a parameter of the wrong type or out of range. Call it first in `fit`."""
    owner: Any = type(estimator)
    for name, parameter in inspect.signature(owner).parameters.items():
        value = getattr(estimator, name)
        if value is parameter.default:
            continue
        value = value.item() if isinstance(value, np.generic) else value
        try:
            # A list may stand for a tuple, but neither "7" nor 7.0 for 7.
            _adapter(owner, name).validate_python(value, strict=isinstance(value, str | float))
        except ValidationError as error:
            raise InputError(f"{owner.__name__}({name}={value!r}): {why_invalid(error)}.") from None


@cache
def _adapter(owner: Any, name: str) -> TypeAdapter[Any]:
    annotation = get_type_hints(owner.__init__, include_extras=True)[name]
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
