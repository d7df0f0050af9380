"""Tree-structured Parzen estimation (Bergstra et al., 2011) by Optuna, in rounds.

A round's proposals depend only on the seed and on earlier rounds. A search therefore takes the same
course on any number of workers, and after any interruption.
"""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, takewhile
from typing import Any

import numpy as np
import optuna
import pandas as pd

from bandwise.data import Indices, InputError, note, progress
from bandwise.data.feedback import logger
from bandwise.execution.journal import Journal, digest, note_other_versions
from bandwise.execution.parallel import Workers
from bandwise.validation.splits import Split
from bandwise.workflows.fitting.fits import Prepared, data_digest, fit_identity
from bandwise.workflows.tuning.options import TuneOptions
from bandwise.workflows.tuning.spaces import Space
from bandwise.workflows.tuning.trials import Proposal, Trial, try_settings

RANDOM_TRIALS = 7  # before TPE has enough to learn from
TRIALS_BEFORE_PRUNING = 4
TPE_DRAWS, RANDOM_DRAWS = 3, 300  # for settings that were not tried before


@dataclass(eq=False)
class Search:
    rows: Indices  # all that it may see
    splits: list[Split]
    space: Space
    trials: list[Trial] = field(default_factory=list)

    @property
    def best(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.standing)

    def proposals(self, numbers: range, options: TuneOptions) -> dict[int, dict[str, Any]]:
        """Settings that were not tried yet, by trial number; fewer where the space has run out."""
        seed = int(np.random.default_rng([options.seed, numbers.start]).integers(2**31))
        seen, proposed = [trial.settings for trial in self.trials], {}
        with _quiet():
            chance = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed + 1))
            guided = self._ranked(
                optuna.samplers.TPESampler(
                    seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=True, constant_liar=True
                )
            )
            studies = [guided] * TPE_DRAWS * (options.sampler == "tpe") + [chance] * RANDOM_DRAWS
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
        """One row per trial. The loss and the accuracy of a pruned trial cover only its first folds."""
        rows = [
            {
                "trial": trial.number,
                "state": trial.state,
                "loss": trial.losses[-1] if trial.losses else np.nan,
                "balanced_accuracy": np.nan if trial.balanced_accuracy is None else trial.balanced_accuracy,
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


def run_searches(learner: Prepared, searches: list[Search], options: TuneOptions, journal: Journal) -> None:
    """Fill each search's `trials`, from the journal as far as it goes."""
    keys, total = _keys(learner, searches, options), options.trial_count
    kept = [{n: Trial(**one) for n in range(total) if (one := journal.get(digest(key, n)))} for key in keys]
    if resumed := sum(map(len, kept)):
        logger.warning(f"Going on from {resumed:,} trials kept in {journal.path}.")
    note_other_versions(trial.version for trials in kept for trial in trials.values())
    deadline = time.monotonic() + 60 * (options.minutes or np.inf)
    shown = total * len(searches) - resumed if options.trials or not options.minutes else None
    with (
        Workers((learner, [search.splits for search in searches]), options.jobs, options.cluster) as workers,
        progress("Trying settings", shown) as advance,
    ):
        for start in range(0, total, options.round_size):
            numbers = range(start, min(start + options.round_size, total))
            missing = _missing(searches, kept, numbers, options)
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


def _missing(
    searches: list[Search], kept: list[dict[int, Trial]], numbers: range, options: TuneOptions
) -> list[Proposal]:
    """The trials of a round that are still to run, with the searches taking turns."""
    missing = []
    for index, (search, trials) in enumerate(zip(searches, kept, strict=True)):
        if set(numbers) - trials.keys():
            bars, proposed = [] if options.no_pruning else search.bars(), search.proposals(numbers, options)
            missing += [
                Proposal(index, n, settings, bars) for n, settings in proposed.items() if n not in trials
            ]
    return sorted(missing, key=lambda proposal: proposal.number)


def _keys(learner: Prepared, searches: list[Search], options: TuneOptions) -> list[str]:
    """Everything that decides a search's course. How long it goes on does not."""
    way = options.model_dump(include={"sampler", "no_pruning", "round_size"})
    common = data_digest(learner), fit_identity(learner.options), way
    return [
        digest(
            *common,
            {name: _described(values) for name, values in search.space.items()},
            *chain.from_iterable(search.splits),
        )
        for search in searches
    ]


def _described(values: Any) -> list[Any]:
    """In our own terms, so that a key does not depend on Optuna's version."""
    return [getattr(values, name, None) for name in ("choices", "low", "high", "log", "step")]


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
