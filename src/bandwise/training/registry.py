"""Every model by name, with what it can do. Other code asks here, and never looks at a model's name."""

from collections.abc import Mapping
from dataclasses import dataclass

from bandwise.classifiers import CLASSIFIERS
from bandwise.classifiers.novelty import ONE_CLASS_MODELS
from bandwise.data import unknown_name
from bandwise.networks import NETWORK_REGRESSORS, NETWORKS
from bandwise.networks.spatial import SPATIAL_NETWORKS
from bandwise.regressors import REGRESSORS
from bandwise.training.settings import Builder, Setting, settings_of

DEFAULT_MODEL = "auto"
CAMERA_BANDS = 10  # up to here, the default model is the one made for a camera's few bands
TORCH_SELECTORS = {"mlpw-sr"}


@dataclass(frozen=True)
class ModelKind:
    builders: Mapping[str, Builder]  # by the name of each task that it can learn
    torch: bool = False
    windows: bool = False  # it sees the pixels around each pixel
    ensemble: bool = False  # it weighs candidates, so it takes rivals and a limit on its cost

    def settings(self) -> dict[str, Setting]:
        """Those of every task that it can learn."""
        return {key: one for builder in self.builders.values() for key, one in settings_of(builder).items()}


def _kinds(estimators: Mapping[str, Mapping[str, Builder]], **capabilities: bool) -> dict[str, ModelKind]:
    """From each task's builders by name."""
    names = dict.fromkeys(name for builders in estimators.values() for name in builders)
    return {
        name: ModelKind(
            {task: builders[name] for task, builders in estimators.items() if name in builders},
            ensemble=name == DEFAULT_MODEL,
            **capabilities,
        )
        for name in names
    }


CLASSIC: dict[str, Mapping[str, Builder]] = {
    "classes": CLASSIFIERS,
    "quantities": REGRESSORS,
    "genuine": ONE_CLASS_MODELS,
}
DEEP: dict[str, Mapping[str, Builder]] = {"classes": NETWORKS, "quantities": NETWORK_REGRESSORS}
MODELS = {
    **_kinds(CLASSIC),
    **_kinds(DEEP, torch=True),
    **_kinds({"classes": SPATIAL_NETWORKS}, torch=True, windows=True),
}


def kind_of(model: str, task: str) -> ModelKind:
    able = {name: kind for name, kind in MODELS.items() if task in kind.builders}
    if model not in able:
        raise unknown_name(f"model of {task}" if model in MODELS else "model", model, able)
    return able[model]


def few_band_builder(task: str) -> Builder | None:
    from bandwise.selection import FewBand, FewBandRegressor  # loads numba

    builders: dict[str, Builder] = {"classes": FewBand, "quantities": FewBandRegressor}
    return builders.get(task)


def last_layer_builder(task: str) -> Builder:
    """What is fitted on a frozen network's features."""
    from bandwise.networks.softmax_layer import SoftmaxLayer

    return REGRESSORS["ridge"] if task == "quantities" else SoftmaxLayer


def selectors() -> Mapping[str, Builder]:
    from bandwise.selection import SELECTORS  # loads numba

    return SELECTORS
