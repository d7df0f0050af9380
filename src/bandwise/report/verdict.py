"""Scores in plain words, for the report's opening and the terminal."""

from functools import singledispatch

import numpy as np

from bandwise.data import Scores, TaskScores, listing
from bandwise.data.results import Acceptance, Catch
from bandwise.report.genuine_verdict import genuine_table, genuine_verdict
from bandwise.report.quantity_verdict import quantity_table, quantity_verdict

# The lowest share of the way from guessing to perfect that earns each word.
GRADES = ((0.94, "very well"), (0.8, "well"), (0.5, "only moderately well"), (-np.inf, "poorly"))
MOST_CONFUSIONS = 3
MOSTLY = 0.5


def interval_text(scores: Scores, measure: str) -> str:
    low, high = scores.intervals[measure]
    return f"{low:.2f} to {high:.2f}" if measure == "kappa" else f"{low:.1%} to {high:.1%}"


def how_good(scores: Scores) -> str:
    classes = int((scores.per_class["spectra"] > 0).sum())
    chance = 1 / max(classes, 2)
    skill = (scores.balanced_accuracy - chance) / (1 - chance)
    grade = next(words for least, words in GRADES if skill >= least)
    opening = f"The model tells the {classes} classes apart {grade}."
    if classes == 1:
        opening = "Only one class was tested."
    elif scores.intervals["balanced_accuracy"][0] <= chance:
        opening = "These results do not show that the model tells the classes apart."
        if skill >= 0.5:
            opening = "The results look good, but come from too few separate samples to rule out luck."
    return (
        f"{opening} It named the right class {scores.balanced_accuracy:.1%} of the time, with every class "
        f"counting equally; guessing would give {chance:.1%}."
    )


def how_sure(scores: Scores) -> str:
    low, high = scores.intervals["balanced_accuracy"]
    advice = " More samples would narrow that." if high - low > 0.1 else ""
    return f"On more samples like these, expect {low:.1%} to {high:.1%} (95% interval).{advice}"


def confusions(scores: Scores) -> str:
    counts, classes = scores.confusion.to_numpy(), scores.confusion.index
    totals = counts.sum(axis=1)
    shares = (counts - np.diag(np.diag(counts))) / np.maximum(totals, 1)[:, None]
    worst = np.unravel_index(np.argsort(-shares, axis=None, kind="stable")[:MOST_CONFUSIONS], shares.shape)
    pairs = [
        f"'{classes[true]}' was called '{classes[called]}' ({counts[true, called]:,} of {totals[true]:,})"
        for true, called in zip(*worst, strict=True)
        if shares[true, called] > 0
    ]
    return f"Most confused: {'; '.join(pairs)}." if pairs else "No classes were confused."


def catch_text(catch: Catch) -> str:
    text = (
        f"It caught {catch.sensitivity:.1%} of '{catch.positive}', and falsely rejected "
        f"{catch.false_rejects:.1%} of the rest."
    )
    if (catch.sensitivity, catch.false_rejects) == (catch.plain_sensitivity, catch.plain_false_rejects):
        return text
    return (
        f"{text} Without the threshold it would catch {catch.plain_sensitivity:.1%} "
        f"and falsely reject {catch.plain_false_rejects:.1%}."
    )


def sample_sentence(by_sample: TaskScores | None) -> list[str]:
    return (
        [f"With one verdict for each sample, from the mean of its scans: {by_sample}."] if by_sample else []
    )


def versions_text(versions: dict[str, str]) -> str:
    return "Versions: " + ", ".join(f"{name} {version}" for name, version in versions.items())


def acceptance_sentences(acceptance: Acceptance) -> list[str]:
    """What came of the verdicts. The best class matters only as far as the model stands by it."""
    right, accepted, caught = acceptance.measures().values()
    sentences = ["The model called every spectrum unknown."]
    if right is not None:
        sentences = [f"Of the spectra that the model accepted, {right:.1%} got the right class."]
    if accepted is not None:
        sentences.append(f"It accepted {accepted:.1%} of the {acceptance.own:,} spectra of its own classes.")
    if caught is not None:
        sentences.append(f"It caught {caught:.1%} of the {acceptance.foreign:,} foreign spectra as unknown.")
    lead, own = " ".join(sentences), acceptance.own_classes
    if own is None or accepted is None:
        return [lead]
    if accepted < MOSTLY:
        return [lead, "So it does not vouch for this data, whatever its best guesses would score."]
    return [
        lead,
        f"{how_good(own)} That counts its own classes, unknown or not.",
        how_sure(own),
        confusions(own),
    ]


@singledispatch
def verdict(scores: TaskScores) -> list[str]:
    """The first sentence stands alone."""
    raise NotImplementedError(type(scores))


@singledispatch
def score_table(scores: TaskScores) -> str:
    """The detail, as text in columns."""
    raise NotImplementedError(type(scores))


@score_table.register
def _class_table(scores: Scores) -> str:
    return scores.per_class.to_string(float_format="{:.1%}".format, na_rep="-")


@verdict.register
def _class_verdict(scores: Scores) -> list[str]:
    if scores.acceptance:
        return [
            *acceptance_sentences(scores.acceptance),
            *([catch_text(scores.catch)] if scores.catch else []),
        ]
    sentences = [how_good(scores), how_sure(scores), confusions(scores)]
    if scores.catch:
        sentences.append(catch_text(scores.catch))
    if untested := [f"'{name}'" for name in scores.per_class.index[scores.per_class["spectra"] == 0]]:
        sentences.append(f"Not tested, and in none of these figures: {listing(untested, 30)}.")
    if scores.unknown > 0:
        sentences.append(
            f"{scores.unknown:.1%} of the spectra were unlike the training data and called unknown."
        )
    return sentences


verdict.register(genuine_verdict)
score_table.register(genuine_table)
verdict.register(quantity_verdict)
score_table.register(quantity_table)
