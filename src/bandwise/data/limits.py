"""Sizes past which input is refused at once, each well above real use."""

from bandwise.data.errors import InputError

LIMITS = {
    "rows": 5_000_000,
    "bands": 20_000,
    "classes": 250,
    "header bytes": 16 * 2**20,
    "pixels": 2**31 - 1,
    "values in memory": 2**30,
    "model bytes": 2**30,
}


def check_limit(what: str, count: int, where: object) -> None:
    if count > LIMITS[what]:
        raise InputError(
            f"{where}: {count:,} {what} is past the limit of {LIMITS[what]:,}. "
            "Check that this is the right file, or split or reduce it."
        )
