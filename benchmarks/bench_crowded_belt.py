"""Bad objects passed and good ones rejected, on a simulated belt where 40% of the objects touch.

The models learn from other simulated trays, and run with default settings. Almonds and hazelnuts are good.
No model has seen a blemish, a sliver or a foreign body, and the model of object means no decay either.
"""

import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import show

import bandwise
from bandwise.simulate import CROWDED, FOREIGN, Belt, write_captures

SAMPLES, BANDS, LINES = 640, 56, 6400
GOOD = ["almond", "hazelnut"]
DEFECTS = {"decayed": 0.04, "blemished": 0.04, "slivers": 0.04, "foreign": 0.02, "debris": 0.04}
BELTS = {"dark belt": {}, "bright belt": {"level": 0.8}}
FADING = {"drift": -0.15, "drift_lines": LINES}
MOST_BAD_PASSED, MOST_GOOD_REJECTED = 0.005, 0.03


def models(folder, look):
    """Each model by name, with its rules."""
    trays = write_captures(folder / "sound", 12, 128, 256, BANDS, seed=1, **CROWDED, **look)
    yield "object means", bandwise.train(trays.sheet, label="label", folds=0).model, None
    trays = write_captures(
        folder / "painted", 12, 128, 256, BANDS, mixed=True, decayed=0.3, seed=2, **CROWDED, **look
    )
    yield "pixels", bandwise.train(trays.sheet, folds=0).model, {"decayed": 0.05}


def fault(one):
    """What is wrong with an object, the plainest first."""
    faults = {
        "foreign": one.label == FOREIGN,
        "shell": one.label not in GOOD,
        "blemish": one.blemish_share,
        "decay": one.decayed_share,
        "sliver": one.sliver_area,
    }
    return next((name for name, has in faults.items() if has), "")


def outcomes(model, rules, belt):
    """For each true object: its fault, whether it touches another, and whether it was rejected.

    It counts as rejected where most of its reported pixels belong to rejected objects. One that is not reported
    stays on the belt, and so passes.
    """
    sorter = bandwise.Sorter(model, belt.white, belt.dark, accept=GOOD, reject=rules)
    truth, owners, records = [], [], []
    for stretch in belt.stretches(LINES):
        truth += stretch.objects
        owners.append(stretch.owners)
        records += sorter.push(stretch.frames)
    owners = np.concatenate(owners)
    votes = np.zeros(owners.max() + 1)
    for record in records + sorter.flush():
        np.add.at(votes, owners[record.mask()], 1 if record["rejected"] else -1)
    rows = [(fault(one), bool(one.touches), votes[one.number] > 0) for one in truth]
    return pd.DataFrame(rows, columns=["fault", "touches", "rejected"])


def report(job, table):
    bad, good = table[table["fault"] != ""], table[table["fault"] == ""]
    passed, lost = bad[~bad["rejected"]], good[good["rejected"]]
    kinds = "".join(f"; {count} {name}" for name, count in passed["fault"].value_counts().items())
    share = len(passed) / len(bad)
    figure = f"{share:.2%} ({len(passed)} of {len(bad):,}{kinds})"
    show(f"{job}: bad objects passed", figure, f"{MOST_BAD_PASSED:.1%}", share <= MOST_BAD_PASSED)
    share = len(lost) / len(good)
    figure = f"{share:.2%} ({len(lost)} of {len(good):,}; {lost['touches'].sum()} touch another)"
    show(f"{job}: good objects rejected", figure, f"{MOST_GOOD_REJECTED:.0%}", share <= MOST_GOOD_REJECTED)


def main():
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    for name, look in BELTS.items():
        belt = Belt(SAMPLES, BANDS, seed=3, **CROWDED, **DEFECTS, **FADING, **look)
        with tempfile.TemporaryDirectory() as folder:
            for kind, model, rules in models(Path(folder), look):
                report(f"{name.capitalize()}, {kind}", outcomes(model, rules, belt))


if __name__ == "__main__":
    main()
