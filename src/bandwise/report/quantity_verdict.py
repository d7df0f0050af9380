"""The scores of quantities in plain words."""

import numpy as np
import pandas as pd

from bandwise.data.agreement import Agreement, QuantityScores

# The least ratio of the values' spread to the RMSE that earns each use, after Williams (2014). Unlike the RPD,
# that ratio counts a bias against the model.
USES = (
    (5.0, "is good enough for process control"),
    (3.0, "is good enough for quality control"),
    (2.0, "is good for screening, not for exact values"),
    (1.4, "can tell high values from low ones, and no more"),
    (-np.inf, "is too rough to be of much use"),
)
TITLES = {"rmse": "RMSE", "r2": "R²", "bias": "bias", "sep": "SEP", "slope": "slope", "rpd": "RPD"}
FAILED = {
    "bias": "the predictions are too {direction} by {size} on average",
    "slope": "the slope is {value:.2f} and not 1",
    "sep": "the errors scatter more than in validation",
}


def number_text(one: Agreement, figure: str, value: float) -> str:
    form = {"r2": ".3f", "slope": ".2f", "rpd": ".1f"}.get(figure, one.form)
    return format(value, f"z{form}") if np.isfinite(value) else "–"


def figure_text(one: Agreement, figure: str) -> str:
    return number_text(one, figure, getattr(one, figure))


def span_text(one: Agreement, figure: str) -> str:
    return " to ".join(number_text(one, figure, end) for end in one.intervals[figure])


def amount(one: Agreement, value: float) -> str:
    return f"{value:{one.form}} {one.unit}".strip()


def how_good(name: str, one: Agreement) -> str:
    error = f"Its typical error (RMSE) is {amount(one, one.rmse)}"
    if not np.isfinite(one.intervals["r2"][0]):
        return f"There are too few different values of {name} to grade the model. {error}."
    spread = float(one.measured.std())
    use = next(words for least, words in USES if spread >= least * one.rmse)
    opening = f"For {name}, the model {use}."
    if one.r2 <= 0.05:
        opening = f"For {name}, the model is no better than always giving the mean."
    elif one.intervals["r2"][0] <= 0:
        opening = (
            f"For {name}, these results do not show that the model is better than always giving the mean."
        )
    return f"{opening} {error}; the mean would be off by {amount(one, spread)}."


def how_sure(scores: QuantityScores) -> str:
    each = {name: one for name, one in scores.quantities.items() if one.samples > 1}
    if not each:
        return "One sample cannot show what to expect of others."
    spans = ", ".join(f"{span_text(one, 'rmse')} for {name}" for name, one in each.items())
    is_wide = any(np.ptp(one.intervals["rmse"]) > 0.5 * one.rmse for one in each.values())
    advice = " More samples would narrow that." if is_wide else ""
    return f"On more samples like these, expect an RMSE of {spans} (95% interval).{advice}"


def checks_text(name: str, one: Agreement) -> str:
    faults = [
        FAILED[figure].format(
            direction="high" if check.value > 0 else "low",
            size=amount(one, abs(check.value)),
            value=check.value,
        )
        for figure, check in one.checks.items()
        if not check.passed
    ]
    if faults:
        return f"By the tests of ISO 12099, {name} needs attention: {'; '.join(faults)}."
    return f"For {name}, the tests of ISO 12099 find no bias, wrong slope or added scatter."


def quantity_verdict(scores: QuantityScores) -> list[str]:
    each = scores.quantities.items()
    sentences = ["\n".join(how_good(name, one) for name, one in each), how_sure(scores)]
    sentences += [checks_text(name, one) for name, one in each if one.checks]
    sentences += [
        f"{one.covered:.1%} of the reference values for {name} lay within the model's 95% intervals."
        for name, one in each
        if one.covered is not None
    ]
    if scores.unknown > 0:
        sentences.append(
            f"{scores.unknown:.1%} of the spectra were called unknown. They count in these figures."
        )
    return sentences


def quantity_table(scores: QuantityScores) -> str:
    rows = {
        name: {"samples": one.samples} | {title: figure_text(one, figure) for figure, title in TITLES.items()}
        for name, one in scores.quantities.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").to_string()
