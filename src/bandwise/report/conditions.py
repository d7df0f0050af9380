"""A training verdict with what days, batches, instruments and operators add to it."""

from collections.abc import Sequence

from bandwise.training.conditions import ConditionCheck


def qualified(sentences: list[str], checks: Sequence[ConditionCheck]) -> list[str]:
    """A verdict from its second sentence on. That one says what to expect, and any doubts take its place."""
    doubts = [check.doubt for check in checks if check.doubt]
    held_out = [
        f"With whole {check.condition.plural} held out, and half of them to train on: "
        f"{check.scores.main.title} {check.scores.main} ({check.scores.main.span}) "
        f"on {check.tested:,} spectra."
        for check in checks
        if check.scores
    ]
    return [*(doubts or sentences[:1]), *held_out, *sentences[1:]]
