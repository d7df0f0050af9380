"""Band selectors. Each is a scikit-learn transformer that keeps `bands` columns."""

from bandwise.selection.base import BandSelector
from bandwise.selection.exact import Exact
from bandwise.selection.few_band import FewBand, FewBandRegressor
from bandwise.selection.mlpw_sr import MLPWSR
from bandwise.selection.rankings import (
    ANOVA,
    MRMR,
    AdaBoostRank,
    ChiSquare,
    ForestRank,
    InformationGain,
    ReliefF,
)

SELECTORS: dict[str, type[BandSelector]] = {
    "exact": Exact,
    "mlpw-sr": MLPWSR,
    "forest": ForestRank,
    "information-gain": InformationGain,
    "adaboost": AdaBoostRank,
    "mrmr": MRMR,
    "chi-square": ChiSquare,
    "anova": ANOVA,
    "relieff": ReliefF,
}

__all__ = [
    "ANOVA",
    "MLPWSR",
    "MRMR",
    "SELECTORS",
    "AdaBoostRank",
    "BandSelector",
    "ChiSquare",
    "Exact",
    "FewBand",
    "FewBandRegressor",
    "ForestRank",
    "InformationGain",
    "ReliefF",
]
