"""Regressors of quantities on single spectra. Each tunes itself, and takes several columns with gaps."""

from collections.abc import Callable

from bandwise.regressors.auto import Auto
from bandwise.regressors.base import Compared, Regressor
from bandwise.regressors.forest import Forest
from bandwise.regressors.linear import PLS, Ridge
from bandwise.regressors.local_pls import LocalPLS
from bandwise.regressors.svr import SVR

REGRESSORS: dict[str, Callable[..., Regressor]] = {
    "auto": Auto,
    "pls": PLS,
    "ridge": Ridge,
    "svr": SVR,
    "forest": Forest,
    "lwpls": LocalPLS,
}

__all__ = ["PLS", "REGRESSORS", "SVR", "Auto", "Compared", "Forest", "LocalPLS", "Regressor", "Ridge"]
