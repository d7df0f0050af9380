"""A finished object's verdict, as the record that is sent out."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bandwise.data import BandMap, InputError, unknown_name
from bandwise.runtime.model import Model
from bandwise.runtime.sorting.joining import AVERAGED, LOST, TRUNCATED, Objects
from bandwise.runtime.sorting.scoring import voting_classes
from bandwise.runtime.verdicts import UNKNOWN

SortedObject = dict[str, Any]
NO_ENCODER = int(np.iinfo(np.int64).min)


class _Verdict(NamedTuple):
    scores: list[float]  # probabilities, or shares of the votes
    best: int
    strange: bool
    rejected: bool


_UNSEEN = _Verdict([], -1, strange=True, rejected=False)  # no pixel could be measured


class Judge:
    def __init__(self, model: Model, bands: BandMap, reject: Mapping[str, float]) -> None:
        self._model, self._bands, self._voting = model, bands, voting_classes(model)
        for name, share in reject.items():
            if name not in model.classes:
                raise unknown_name("class", name, model.classes, f"--reject: {model.name}")
            if not 0 < share <= 1:
                raise InputError(f"--reject {name}={share:g}: give a share such as {name}=5% or {name}=0.05.")
        if reject and not self._voting:
            raise InputError(
                f"--reject counts an object's pixels, but {model.name} judges whole objects. "
                "Train on cubes with masks, or set the model's threshold with --positive and --sensitivity."
            )
        self._rules = [(model.classes.index(name), share) for name, share in reject.items()]

    def records(self, ended: list[Objects], first_id: int) -> list[SortedObject]:
        """In plain Python: a line ends few objects, and each call of numpy would cost more than one of them."""
        objects = ended[0] if len(ended) == 1 else Objects(*map(np.concatenate, zip(*ended, strict=True)))
        verdicts = self._by_votes(objects) if self._voting else self._by_means(objects)
        rows = enumerate(zip(objects.facts.tolist(), verdicts, strict=True), first_id)
        return [self._record(number, facts, verdict) for number, (facts, verdict) in rows]

    def _by_means(self, objects: Objects) -> Iterator[_Verdict]:
        probabilities, novelty = self._model.run(self._bands.apply(objects.means))
        best = self._model.decide(probabilities)
        rows = (array.tolist() for array in (probabilities, best, novelty, objects.facts[:, AVERAGED]))
        for scores, choice, strangeness, pixels in zip(*rows, strict=True):
            scored = pixels and math.isfinite(sum(scores))
            yield _Verdict(scores, choice, not strangeness <= 1, False) if scored else _UNSEEN

    def _by_votes(self, objects: Objects) -> Iterator[_Verdict]:
        spatial = self._model.info.window > 1  # such a network cannot judge a mean spectrum
        novelty = [] if spatial else self._model.run(self._bands.apply(objects.means))[1].tolist()
        for index, (*votes, strange_votes) in enumerate(objects.votes.tolist()):
            if not (voters := sum(votes)):
                yield _UNSEEN
                continue
            shares = [count / voters for count in votes]
            strange = 2 * strange_votes > voters if spatial else not novelty[index] <= 1
            ruled = [choice for choice, least in self._rules if shares[choice] >= least]
            yield _Verdict(shares, ruled[0] if ruled else votes.index(max(votes)), strange, bool(ruled))

    def _record(self, number: int, facts: list[int], verdict: _Verdict) -> SortedObject:
        first, first_encoder, last, encoder, time, left, right, area, lines, columns, marks, _ = facts
        classes, unknown = self._model.classes, verdict.strange or bool(marks & LOST)
        scores = [(1e4 * score + 0.5) // 1 / 1e4 for score in verdict.scores]
        return {
            "id": number,
            "timestamp": time / 1e6,
            "encoder": None if encoder == NO_ENCODER else encoder,
            "first_encoder": None if first_encoder == NO_ENCODER else first_encoder,
            "first_line": first,
            "last_line": last,
            "columns": [left, right],
            "centre": [(200 * lines + area) // (2 * area) / 100, (200 * columns + area) // (2 * area) / 100],
            "area": area,
            "class": UNKNOWN if unknown else classes[verdict.best],
            "is_unknown": unknown,
            "best_class": classes[verdict.best] if scores else None,
            "confidence": scores[verdict.best] if scores else None,
            "shares": dict(zip(classes, scores, strict=False)),
            "rejected": verdict.rejected,
            "lost_lines": bool(marks & LOST),
            "truncated": bool(marks & TRUNCATED),
        }
