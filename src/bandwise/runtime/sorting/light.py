"""Following the light, from the brightness of the belt or of a white strip.

A Kalman filter of the brightness and its trend takes each few lines' measurement for what its noise is
worth, so a quiet belt is followed at once and a textured one slowly. A second one follows the light's
colour in the same way, since a lamp reddens as it fades.
"""

import math

import numpy as np

from bandwise.data import Array
from bandwise.runtime.sorting.lanes import inlined

DRIFT, BEND = 2e-4, 3e-6  # the changes of the light and of its trend that are expected between measurements
LEAST_CHANGES = 0.005, 0.001  # of the strength and of the colour; smaller ones are not corrected
FIRST_SPREAD = 0.02  # of what one line says of the brightness
SETTLED = 0.003  # how well the brightness at the start must be known, before changes are measured from it
MOST_SETTLING = 64  # measurements
# Three surprises in a row, or many small ones to one side, show a change of the light and not a seam in the belt.
FORGETTING, ALARM = 0.2, 1.3

# Brightness is a share of `expected`.
_FIELDS = (
    "expected",  # 0 where the light is not followed
    "pixel_spread",
    "line_spread",
    "brightness",
    "trend",
    "variance",
    "covariance",
    "trend_variance",
    "anchor",  # the brightness at a light of 1
    "light",
    "lowest",
    "highest",
    "belt_ratio",  # the belt's brightness as a share of its clouds', for a `brightness` of 1
    "total",  # of the pixels since the last measurement, and their weight
    "weight",
    "settling",  # the measurements that are left for it, their weighted total, and its weight
    "settling_total",
    "settling_weight",
    "trained_spread",  # of the training captures' brightness, which is 1; 0 where they say nothing
    "surprises",  # their running mean, in standard deviations
    "least_change",
    "shown",  # pixels of belt in the last line
    "lost_lines",  # in a row, that showed no belt
)


def light_state() -> Array:
    """A record for the strength and one for the colour, which the kernel updates."""
    state = np.zeros(2, [(name, np.float64) for name in _FIELDS])
    state[["brightness", "anchor", "light", "lowest", "highest", "belt_ratio"]] = 1
    state["least_change"] = LEAST_CHANGES
    return state


def settle(state: Array, light: float) -> None:
    """Take the next lines to have this light."""
    state[["light", "settling", "settling_total", "settling_weight"]] = light, MOST_SETTLING, 0, 0
    forget(state)


def forget(state: Array) -> None:
    """Let what came before count for little."""
    state[["total", "weight", "trend", "covariance", "surprises"]] = 0
    state[["variance", "trend_variance"]] = FIRST_SPREAD**2, (SETTLED / MOST_SETTLING) ** 2


@inlined
def measure(states: Array, weight: float, total: float, tilt: float) -> None:
    """Add a line's pixels, with the sums of their brightness and tilt as corrected for the present light."""
    strength, colour = states[0], states[1]
    strength.lowest, strength.highest = (
        min(strength.lowest, strength.light),
        max(strength.highest, strength.light),
    )
    strength.total += total * strength.light
    strength.weight += weight
    if strength.expected:
        colour.total += total / strength.expected * colour.light + tilt
        colour.weight += total / strength.expected


@inlined
def follow(states: Array) -> None:
    state = states[0]
    if state.weight < 2 or not state.expected:
        return
    seen = max(state.total / state.weight / state.expected, 0.01)
    noise = state.pixel_spread**2 / state.weight + state.line_spread**2 + 1e-8
    state.total = state.weight = 0
    state.brightness += state.trend
    state.variance += 2 * state.covariance + state.trend_variance + DRIFT**2
    state.covariance += state.trend_variance
    state.trend_variance += BEND**2
    surprise = seen - state.brightness
    deviations = min(max(surprise / math.sqrt(state.variance + noise), -3), 3)
    state.surprises += FORGETTING * (deviations - state.surprises)
    if abs(state.surprises) > ALARM:
        state.variance += surprise**2
        state.trend_variance += (surprise / 8) ** 2
        state.surprises /= 2
    gain, trend_gain = state.variance / (state.variance + noise), state.covariance / (state.variance + noise)
    state.brightness = max(state.brightness + gain * surprise, 0.01)
    state.trend += trend_gain * surprise
    state.trend_variance -= trend_gain * state.covariance
    state.variance, state.covariance = (1 - gain) * state.variance, (1 - gain) * state.covariance
    if not state.settling:
        light = state.brightness / state.anchor
        state.light = light if abs(light - 1) > max(state.least_change, 3 * math.sqrt(state.variance)) else 1
        return
    state.settling_total += seen / noise
    state.settling_weight += 1 / noise
    state.settling = 0 if state.settling_weight * SETTLED**2 > 1 else state.settling - 1
    state.anchor = state.settling_total / state.settling_weight / state.light
    # Where the belt is as it was in training, those captures have measured it better.
    if state.trained_spread and (state.anchor - 1) ** 2 < 9 / state.settling_weight:
        state.anchor += (1 - state.anchor) / (1 + state.trained_spread**2 * state.settling_weight)
