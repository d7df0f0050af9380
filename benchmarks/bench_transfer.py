"""`transfer` on the real pairs of instruments, beside the peers and beside a default training.

Everything uses one thread, and times are CPU seconds.
"""

import json
import logging
import time

import numpy as np
import pandas as pd
from harness import DATA, show
from threadpoolctl import threadpool_limits

import bandwise

FOLDER = DATA / "transfer"
TABLES = ("train", "standards-first", "standards-second", "test-first", "test-second")
MOST_TRAININGS = 3


def timed(job):
    start = time.process_time()
    result = job()
    result.report()
    return time.process_time() - start, result


def rmse(model, table):
    return np.sqrt(np.mean((model.predict(table)["predicted_value"] - table["value"]) ** 2))


def one_pair(folder):
    training, old, new, _, test = (pd.read_csv(folder / f"{name}.csv") for name in TABLES)
    training_time, trained = timed(lambda: bandwise.train(training, value="value", group="sample"))
    transfer_time, moved = timed(
        lambda: bandwise.transfer(trained.model, old=old, new=new, training=training)
    )
    verdicts, error = moved.model.predict(test), rmse(moved.model, test)
    covered = test["value"].between(verdicts["low_value"], verdicts["high_value"]).mean()
    claimed, unknown = moved.model.info.quantities[0].rmse, verdicts["is_unknown"].mean()
    show(
        folder.name, f"RMSE {error:.3g}, claimed {claimed:.3g}; {covered:.0%} covered, {unknown:.0%} unknown"
    )
    trainings = transfer_time / training_time
    figure = f"{transfer_time:.1f} s, {trainings:.1f} trainings"
    show(f"Time, {folder.name}", figure, f"{MOST_TRAININGS} trainings", trainings <= MOST_TRAININGS)
    return error


def graded_corn():
    """Three grades by protein, with equal numbers of training samples."""
    tables = [pd.read_csv(FOLDER / "corn-protein-m5-mp5" / f"{name}.csv") for name in TABLES]
    edges = [-np.inf, *tables[0]["value"].quantile([1 / 3, 2 / 3]), np.inf]
    grades = [pd.cut(table.pop("value"), edges, labels=["low", "middle", "high"]) for table in tables]
    tables = [
        pd.concat([own.astype(str).rename("grade"), table], axis=1)
        for own, table in zip(grades, tables, strict=True)
    ]
    training, old, new, own, test = tables
    model = bandwise.train(training, label="grade", group="sample", folds=0).model
    moved = bandwise.transfer(model, old=old, new=new, training=training).model
    for name, one, table in (("own instrument", model, own), ("before", model, test), ("after", moved, test)):
        verdicts = one.predict(table)
        right = np.mean(verdicts["best_class"] == table["grade"])
        show(
            f"Corn in three grades, {name}", f"{right:.0%} right, {verdicts['is_unknown'].mean():.0%} unknown"
        )


def main():
    logging.getLogger("bandwise").setLevel(logging.ERROR)
    graded_corn()  # first, so that the times hold no imports
    peers = pd.DataFrame(json.loads((FOLDER / "peers.json").read_text("utf-8"))["transfer"])
    ours = [one_pair(FOLDER / name) for name in peers.index]
    means = np.exp(np.log(peers).mean())
    ratio = np.exp(np.log(ours).mean()) / means.min()
    show("RMSE, geometric mean", f"{ratio:.2f} of the best peer's ({means.idxmin()})", "0.9", ratio <= 0.9)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
