"""Tree-structured Parzen estimation (Bergstra et al., 2011) by Optuna, in rounds.

A round's proposals depend only on the seed and on earlier rounds. A search therefore takes the same
course on any number of workers, and after any interruption.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import pandas as pd

from bandwise import __version__
from bandwise.data import Indices, InputError, note, option, progress
from bandwise.data.feedback import logger
from bandwise.datasets.dataset import Dataset
from bandwise.execution.journal import Journal, digest, note_other_versions
from bandwise.execution.parallel import Workers
from bandwise.networks import DivergedError
from bandwise.tasks.base import HeldOut
from bandwise.training.fit import Fit, cross_validate, fit
from bandwise.training.spec import ModelSpec
from bandwise.tuning.spaces import Space, described
from bandwise.validation.splits import Split

MOST_TRIALS = 10_000
TRIALS = {"default": 30, "paper": 50}  # by protocol
SEARCH_FOLDS = {"default": 3, "paper": 5}
RANDOM_TRIALS = 7  # before TPE has enough to learn from
TRIALS_BEFORE_PRUNING = 4
TPE_DRAWS, RANDOM_DRAWS = 3, 300  # for settings that were not tried before


@dataclass(frozen=True)
class SearchPlan:
    """How long a search goes on, and how it proposes its trials."""

    trials: int | None  # None goes on until the time is up
    minutes: float | None = None
    sampler: str = "tpe"
    no_pruning: bool = False
    round_size: int = 4
    seed: int = 0


@dataclass(frozen=True)
class Trial:
    number: int  # 0 is the model's defaults
    settings: dict[str, Any]
    state: str  # complete, pruned or failed
    losses: list[float] = field(default_factory=list)  # over the first fold, the first two, and so on
    headline: float | None = None
    seconds: float = 0.0
    failure: str | None = None
    version: str = __version__

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> "Trial":
        """From a journal. Those of release 0.1 name the headline for what it was."""
        return cls(
            **{"headline" if key == "balanced_accuracy" else key: value for key, value in fields.items()}
        )

    @property
    def standing(self) -> tuple[float, ...]:
        """Sorts the best first. A trial that was stopped comes after all that went further."""
        return -len(self.losses), *self.losses[-1:], self.number


@dataclass(frozen=True)
class Proposal:
    search: int
    number: int
    settings: dict[str, Any]
    bars: list[float]  # the trial stops after a fold where its loss is above that fold's bar


@dataclass(eq=False)
class Search:
    rows: Indices  # all that it may see
    splits: list[Split]
    space: Space
    trials: list[Trial] = field(default_factory=list)
    measure: str = "balanced_accuracy"  # the key of the task's headline score

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.standing)

    def proposals(self, numbers: range, plan: SearchPlan) -> dict[int, dict[str, Any]]:
        """Settings that were not tried yet, by trial number; fewer where the space has run out."""
        seed = int(np.random.default_rng([plan.seed, numbers.start]).integers(2**31))
        seen, proposed = [trial.settings for trial in self.trials], {}
        with _quiet():
            chance = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed + 1))
            guided = self._ranked(
                optuna.samplers.TPESampler(
                    seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=True
                )
            )
            studies = [guided] * TPE_DRAWS * (plan.sampler == "tpe") + [chance] * RANDOM_DRAWS
            for number in numbers:
                drawn = (_rounded(study.ask(self.space).params, self.space) for study in studies)
                settings = next((new for new in drawn if new not in seen), None) if number else {}
                if settings is None:
                    break
                proposed[number] = settings
                seen.append(settings)
        return proposed

    def bars(self) -> list[float]:
        """The median loss of the complete trials after each fold but the last."""
        complete = [trial.losses for trial in self.trials if trial.state == "complete"]
        return np.median(complete, axis=0)[:-1].tolist() if len(complete) >= TRIALS_BEFORE_PRUNING else []

    def importance(self) -> dict[str, float]:
        """Each setting's share of the variance in the trials' ranks, by fANOVA (Hutter et al., 2014).

        Optuna's default, PED-ANOVA, credits whichever range TPE happened to crowd into, and misses choices.
        """
        if len(self.trials) <= RANDOM_TRIALS + 1:
            return {}
        with _quiet():
            evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, max_depth=8, seed=0)
            shares = optuna.importance.get_param_importances(self._ranked(None), evaluator=evaluator)
        return {name: float(share) for name, share in shares.items()}

    def table(self) -> pd.DataFrame:
        """One row per trial. The loss and the score of a pruned trial cover only its first folds."""
        rows = [
            {
                "trial": trial.number,
                "state": trial.state,
                "loss": trial.losses[-1] if trial.losses else np.nan,
                self.measure: np.nan if trial.headline is None else trial.headline,
                "seconds": trial.seconds,
                "failure": trial.failure,
            }
            for trial in self.trials
        ]
        settings = pd.DataFrame(
            [trial.settings for trial in self.trials], columns=list(self.space), dtype=object
        )
        return pd.DataFrame(rows).join(settings)

    def _ranked(self, sampler: optuna.samplers.BaseSampler | None) -> optuna.Study:
        """TPE needs only the order of the trials, so pruned and failed ones can teach it too."""
        study = optuna.create_study(sampler=sampler)
        rank = {
            trial.number: at for at, trial in enumerate(sorted(self.trials, key=lambda one: one.standing))
        }
        study.add_trials(
            optuna.trial.create_trial(
                params=trial.settings, distributions=self.space, value=rank[trial.number]
            )
            for trial in self.trials
            if trial.number
        )
        return study


def run_searches(
    dataset: Dataset,
    spec: ModelSpec,
    searches: list[Search],
    plan: SearchPlan,
    journal: Journal,
    jobs: int,
    cluster: str | None,
) -> None:
    """Fill each search's `trials`, from the journal as far as it goes."""
    keys, total = _keys(dataset, spec, searches, plan), plan.trials or MOST_TRIALS
    kept = [
        {n: Trial.stored(one) for n in range(total) if (one := journal.get(digest(key, n)))} for key in keys
    ]
    if resumed := sum(map(len, kept)):
        logger.warning(f"Going on from {resumed:,} trials kept in {journal.path}.")
    note_other_versions(trial.version for trials in kept for trial in trials.values())
    deadline = time.monotonic() + 60 * (plan.minutes or np.inf)
    shown = total * len(searches) - resumed if plan.trials else None
    with (
        Workers((dataset, spec, [search.splits for search in searches]), jobs, cluster) as workers,
        progress("Trying settings", shown) as advance,
    ):
        for start in range(0, total, plan.round_size):
            numbers = range(start, min(start + plan.round_size, total))
            missing = _missing(searches, kept, numbers, plan)
            in_time = takewhile(lambda one: not one.number or time.monotonic() < deadline, missing)
            for done in workers.run(try_settings, in_time):
                tried = done.item
                trial = done.result or Trial(tried.number, tried.settings, "failed", failure=done.failure)
                kept[tried.search][tried.number] = trial
                if done.result:  # an error may be the machine's, so its trial is not kept for next time
                    journal.put(digest(keys[tried.search], trial.number), asdict(trial))
                advance()
            for search, trials in zip(searches, kept, strict=True):
                search.trials += [trials[number] for number in numbers if number in trials]
            if all(numbers[-1] not in trials for trials in kept):  # out of time, or of new settings
                break
    for search in searches:
        if search.best.state != "complete":
            raise InputError(f"Every trial failed. The first said: {search.trials[0].failure}")
    if len(searches[0].trials) < total and time.monotonic() < deadline:
        note(f"The search ended after {len(searches[0].trials):,} trials, with no new settings left to try.")


def try_settings(shared: tuple[Dataset, ModelSpec, list[list[Split]]], proposal: Proposal) -> Trial:
    """Score some settings fold by fold, until they prove poor."""
    dataset, spec, splits = shared[0], shared[1].with_settings(proposal.settings), shared[2][proposal.search]
    start, parts, losses = time.perf_counter(), [], list[float]()
    try:
        for fold in cross_validate(partial(fit, dataset, spec, novelty=False), splits):
            assert fold.held
            parts.append(fold.held)
            so_far = HeldOut.joined(parts)
            headline, loss = dataset.task.loss(dataset.target[so_far.rows], so_far.outputs)
            losses.append(loss)
            if len(losses) <= len(proposal.bars) and loss > proposal.bars[len(losses) - 1]:
                break
    except DivergedError:
        return Trial(proposal.number, proposal.settings, "failed", failure="Training diverged.")
    state = "complete" if len(losses) == len(splits) else "pruned"
    return Trial(proposal.number, proposal.settings, state, losses, headline, time.perf_counter() - start)


def _missing(
    searches: list[Search], kept: list[dict[int, Trial]], numbers: range, plan: SearchPlan
) -> list[Proposal]:
    """The trials of a round that are still to run, with the searches taking turns."""
    missing = []
    for index, (search, trials) in enumerate(zip(searches, kept, strict=True)):
        if set(numbers) - trials.keys():
            bars, proposed = [] if plan.no_pruning else search.bars(), search.proposals(numbers, plan)
            missing += [
                Proposal(index, n, settings, bars) for n, settings in proposed.items() if n not in trials
            ]
    return sorted(missing, key=lambda proposal: proposal.number)


def _keys(dataset: Dataset, spec: ModelSpec, searches: list[Search], plan: SearchPlan) -> list[str]:
    """Everything that decides a search's course. How long it goes on does not."""
    way = {"sampler": plan.sampler, "no_pruning": plan.no_pruning, "round_size": plan.round_size}
    common = dataset.digest(), spec.identity(), way
    return [
        digest(*common, described(search.space), *chain.from_iterable(search.splits)) for search in searches
    ]


def _rounded(settings: dict[str, Any], space: Space) -> dict[str, Any]:
    """Three digits, so that the winner can be typed in exactly."""
    for name, values in space.items():
        if isinstance(values, optuna.distributions.FloatDistribution):
            settings[name] = min(max(float(f"{settings[name]:.3g}"), values.low), values.high)
    return settings


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(level)


FEW_HELD_OUT = 50  # samples


def plan_searches(
    dataset: Dataset, splits: list[Split], nested: bool, space: Space, folds: int, seed: int
) -> tuple[list[Search], list[Split]]:
    """The searches, with the saved model's first, and the outer splits that give the score."""
    parts = [dataset.all_rows, *(train for train, _ in splits)]
    if splits and not nested:
        train, test = max(splits, key=lambda split: len(np.unique(dataset.target.strata[split[1]])))
        if (samples := len(np.unique(dataset.groups[test]))) < FEW_HELD_OUT:
            note(
                f"The score rests on the {samples} samples that were kept from the search. "
                f"{option('nested', True)} scores every sample, in about {len(splits) + 1} times as long."
            )
        parts, splits = [train], [(train, test)]
    return [search_within(dataset, rows, space, folds, seed) for rows in parts], splits


def search_within(dataset: Dataset, rows: Indices, space: Space, folds: int, seed: int) -> Search:
    """A search, not yet run, whose trials train and are scored on these rows alone."""
    measure = dataset.task.measures(dataset.target)[0]
    return Search(rows, _inner_splits(dataset, rows, folds, seed), space, measure=measure)


def fit_tuned(
    dataset: Dataset, spec: ModelSpec, searches: list[Search], rows: Indices, checkpoint: Path | None
) -> Fit:
    """With the winner of the narrowest search that covers the rows, or else of the first."""
    covering = [search for search in searches if np.isin(rows, search.rows).all()]
    search = min(covering, key=lambda search: len(search.rows), default=searches[0])
    return fit(dataset, spec.with_settings(search.best.settings), rows, checkpoint)


def _inner_splits(dataset: Dataset, rows: Indices, folds: int, seed: int) -> list[Split]:
    splits, strata = dataset.folds(rows, folds, seed), dataset.target.strata
    tested = {stratum for _, test in splits for stratum in np.unique(strata[test])}
    if len(tested) < min(2, strata.max() + 1):
        raise InputError(
            f"{dataset.name} has too few separate samples to compare settings on. {dataset.grouping.reason} "
            "Add samples, or use train."
        )
    return splits
