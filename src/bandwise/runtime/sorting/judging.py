"""A finished object's verdict, as the record that is sent out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bandwise.data import BandMap, InputError, unknown_name
from bandwise.runtime.cube_verdicts import Verdicts, count_votes
from bandwise.runtime.model import UNKNOWN, Model
from bandwise.runtime.sorting.joining import LOST, MARKS, TRUNCATED, Objects
from bandwise.runtime.sorting.scoring import voting_classes

SortedObject = dict[str, Any]
NO_ENCODER = int(np.iinfo(np.int64).min)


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
        # Where several rules hold, the first is applied last, and so wins.
        self._rules = [(model.classes.index(name), share) for name, share in reversed(list(reject.items()))]

    def records(self, ended: list[Objects], first_id: int) -> list[SortedObject]:
        objects = ended[0] if len(ended) == 1 else Objects(*map(np.concatenate, zip(*ended, strict=True)))
        verdicts = self._verdicts(objects)
        best, rejected = verdicts.best, np.zeros(len(verdicts.best), bool)
        for index, share in self._rules:
            hit = verdicts.scores[:, index] >= share
            best, rejected = np.where(hit, index, best), rejected | hit
        classes, records = self._model.classes, []
        rows = zip(
            objects.facts[:, : MARKS + 1].tolist(),
            verdicts.scores.round(4).tolist(),
            best.tolist(),
            verdicts.unknown.tolist(),
            rejected.tolist(),
            strict=True,
        )
        for number, (facts, scores, choice, strange, by_rule) in enumerate(rows, first_id):
            first, first_encoder, last, encoder, time, left, right, area, lines, columns, marks = facts
            scored, unknown = choice >= 0, strange or bool(marks & LOST)
            records.append(
                {
                    "id": number,
                    "timestamp": time / 1e6,
                    "encoder": None if encoder == NO_ENCODER else encoder,
                    "first_encoder": None if first_encoder == NO_ENCODER else first_encoder,
                    "first_line": first,
                    "last_line": last,
                    "columns": [left, right],
                    "centre": [
                        (200 * lines + area) // (2 * area) / 100,
                        (200 * columns + area) // (2 * area) / 100,
                    ],
                    "area": area,
                    "class": UNKNOWN if unknown else classes[choice],
                    "is_unknown": unknown,
                    "best_class": classes[choice] if scored else None,
                    "confidence": scores[choice] if scored else None,
                    "shares": dict(zip(classes, scores, strict=False)) if scored else {},
                    "rejected": by_rule,
                    "lost_lines": bool(marks & LOST),
                    "truncated": bool(marks & TRUNCATED),
                }
            )
        return records

    def _verdicts(self, objects: Objects) -> Verdicts:
        votes, strange_votes, pixels = objects.votes[:, :-1], objects.votes[:, -1], objects.sums[:, -1]
        if self._model.info.window > 1:  # a spatial network cannot judge a mean spectrum
            return count_votes(votes, 2 * strange_votes > votes.sum(axis=1))
        means = objects.sums[:, :-1] / np.maximum(pixels, 1)[:, None]
        probabilities, novelty = self._model.run(self._bands.apply(means))
        whole = (pixels > 0) & np.isfinite(probabilities).all(axis=1)
        unknown = ~(whole & (novelty <= 1))
        if self._voting:
            return count_votes(votes, unknown)
        best = np.where(whole, self._model.decide(probabilities), -1)
        return Verdicts(probabilities.astype(np.float64), best, unknown, voted=False)
