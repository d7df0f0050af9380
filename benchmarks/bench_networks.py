"""The spectral networks beside the same networks written plainly in PyTorch.

bench_networks.py             throughput of training and prediction; an epoch at the papers' sizes
bench_networks.py race        the default protocol against 100 plain epochs, on a real table
bench_networks.py accuracy    held-out accuracy on every real table (long)
bench_networks.py quantities  held-out RMSE on every real table of quantities, beside PLS (long)
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import torch
from harness import DATA, best_time, compare, run_python, show
from sklearn.metrics import balanced_accuracy_score
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from bandwise.classifiers.auto import Auto
from bandwise.networks import NETWORK_REGRESSORS, NETWORKS
from bandwise.networks.inputs import fit_input_map
from bandwise.regressors import REGRESSORS
from bandwise.runtime.graph import Graph
from bandwise.runtime.model import BATCH_ROWS
from bandwise.runtime.model_file import open_session
from bandwise.simulate import spectra_table


def plain_honey(classes):
    channels, layers = (1, 32, 64, 96, 128, 256, 512, 1024, 2048), []
    for at, stride in enumerate((1, 1, 1, 2, 2, 2, 2, 2)):
        inputs, outputs = channels[at : at + 2]
        layers += [nn.Conv1d(inputs, outputs, 4, stride), nn.BatchNorm1d(outputs), nn.LeakyReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 256), nn.LeakyReLU(), nn.Linear(256, classes))


def plain_tobacco(classes):
    channels, layers = (1, 32, 48, 64, 128, 192, 256), [nn.BatchNorm1d(1)]
    for at, kernel in enumerate((9, 9, 9, 3, 3, 3)):
        inputs, outputs = channels[at : at + 2]
        layers += [nn.Conv1d(inputs, outputs, kernel, padding="same"), nn.BatchNorm1d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True)]
    layers.append(nn.Flatten())
    for inputs in (26 * 256, 512):
        layers += [nn.Linear(inputs, 512), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.Linear(512, classes))


# The plain network; the paper's spectra, bands, classes and batch size; the least speed-up in training.
PAPERS = {"cnn-bn": (plain_honey, 8375, 128, 23, 64, 3), "cnn-msra": (plain_tobacco, 13_370, 1609, 8, 16, 2)}
ACCURACY_TARGETS = {
    **{(name, table): 0.97 for name in PAPERS for table in ("strawberry", "cantaloupe")},
    ("cnn-msra", "ethanol"): 0.83,
}


def simulated(rows, bands, classes):
    return spectra_table(rows, bands, classes).values, np.arange(rows) % classes


def train_plainly(module, X, y, batch_size, epochs, device):
    """The seconds of each epoch."""
    loader = DataLoader(TensorDataset(torch.tensor(X)[:, None], torch.tensor(y)), batch_size, shuffle=True)
    optimiser, seconds = torch.optim.Adam(module.to(device).parameters()), []
    for _ in range(epochs):
        start = time.perf_counter()
        for inputs, targets in loader:
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(module(inputs.to(device)), targets.to(device))
            loss.backward()
            optimiser.step()
        loss.item()  # waits for a GPU
        seconds.append(time.perf_counter() - start)
    module.cpu().eval()
    return seconds


@torch.inference_mode()
def predict_plainly(module, X, batch_size=BATCH_ROWS):
    return torch.cat(
        [module(block).softmax(1) for block in torch.tensor(X)[:, None].split(batch_size)]
    ).numpy()


def saved(network, bands):
    """Prediction as a model file does it."""
    graph = Graph()
    graph.output("probabilities", network.add_to_graph(graph, graph.input("spectra", ["n", bands])))
    session = open_session(graph.build().SerializeToString(), "the network", threads=torch.get_num_threads())
    return lambda X: session.run(["probabilities"], {"spectra": X})


def whole(name, **settings):
    """The paper's network, at its input length and batch size, with Adam."""
    batch_size = PAPERS[name][4]
    return NETWORKS[name](protocol="paper", optimiser="adam", batch_size=batch_size, **settings)


def plain_epoch(name, X, y, epochs, device):
    plain, _, _, classes, batch_size, _ = PAPERS[name]
    return min(train_plainly(plain(classes), X, y, batch_size, epochs, device))


def throughput(device):
    for name, (plain, _, bands, classes, _, target) in PAPERS.items():
        X, y = simulated(BATCH_ROWS, bands, classes)
        module, epochs = plain(classes).eval(), 3 if device == "cpu" else 20
        # In its own process, as a user runs it: our trainer changes how a process keeps its memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peer = pool.submit(plain_epoch, name, X, y, epochs, device).result()
        for precision in ("mixed", "float32"):
            network = whole(name, epochs=epochs, precision=precision, device=device).fit(X, y)
            ours = np.diff([0, *(epoch.seconds for epoch in network.history_.epochs)]).min()
            job = f"Train {name} on {len(X)} × {bands} simulated ({device}, {network.history_.number_format})"
            compare(job, ours, peer, "plain PyTorch", target)
        if device == "cpu":
            ours, job = (
                best_time(partial(saved(network, bands), X)),
                f"Predict {len(X)} × {bands} with {name}",
            )
            peers = {
                size: best_time(partial(predict_plainly, module, X, size)) for size in (BATCH_ROWS, 64, 16)
            }
            compare(job, ours, peers[BATCH_ROWS], "eager PyTorch", 2)
            size = min(peers, key=peers.get)
            compare(job, ours, peers[size], f"eager PyTorch at its best batch size, {size}")


def one_epoch(name, device):
    _, rows, bands, classes, *_ = PAPERS[name]
    network = whole(name, epochs=1, precision="mixed", device=device)
    seconds = network.fit(*simulated(rows, bands, classes)).history_.epochs[0].seconds
    return f"{seconds:.3g} s, {rows / seconds:,.0f} spectra/s"


def paper_sizes(device):
    for name, (_, rows, bands, *_) in PAPERS.items():
        seconds, megabytes = run_python(__file__, "epoch", "--models", name, "--device", device)
        figure = f"{seconds:.3g} s with start-up, {megabytes:,.0f} MB"
        show(f"An epoch of {name} on {rows:,} × {bands:,} simulated", figure, "3 GB", megabytes < 3000)


def real_table(name):
    table = pd.read_csv(DATA / "tables" / f"{name}.csv", dtype={"label": str})
    X = table.drop(columns=["label", "sample", "fold"]).to_numpy(np.float32)
    return X, pd.factorize(table["label"])[0], table["sample"].to_numpy(), table["fold"].to_numpy()


def race(tables, device):
    """The plain network gets what a careful user would give it: 128 standardised points.

    A small table is the hard case for the time: 100 epochs of it are few steps.
    """
    for table in tables or ["mango"]:
        X, y, groups, fold = real_table(table)
        train, test = fold != 0, fold == 0
        inputs = fit_input_map(X[train], y[train], groups[train], 128, "standard").apply(X)
        torch.manual_seed(0)
        module = plain_honey(y.max() + 1)
        peer = sum(train_plainly(module, inputs[train], y[train], 64, 100, device))
        to_reach = balanced_accuracy_score(y[test], predict_plainly(module, inputs[test]).argmax(axis=1))
        start = time.perf_counter()
        network = NETWORKS["cnn-bn"](device=device).fit(X[train], y[train], groups[train])
        ours = time.perf_counter() - start
        reached = balanced_accuracy_score(y[test], network.predict(X[test]))
        compare(f"Train cnn-bn on {table} ({device})", ours, peer, "100 plain epochs", 5)
        show("Its held-out balanced accuracy", f"{reached:.3f}", f"{to_reach:.3f}", reached >= to_reach)


def accuracy(tables, models, device):
    for table in tables or sorted(path.stem for path in (DATA / "tables").glob("*.csv")):
        X, y, groups, fold = real_table(table)
        for name in models:
            predicted = np.empty_like(y)
            for held in np.unique(fold[fold >= 0]):
                train = fold != held
                model = Auto() if name == "auto" else NETWORKS[name](device=device)
                predicted[~train] = model.fit(X[train], y[train], groups[train]).predict(X[~train])
            score = balanced_accuracy_score(y[fold >= 0], predicted[fold >= 0])
            target = ACCURACY_TARGETS.get((name, table))
            show(
                f"Balanced accuracy of {name} on {table} ({device})",
                f"{score:.3f}",
                target,
                score >= (target or 0),
            )


def quantities(tables, models, device):
    builders = {"pls": REGRESSORS["pls"]} | {
        name: partial(NETWORK_REGRESSORS[name], device=device) for name in models
    }
    for name in tables or sorted(path.stem for path in (DATA / "quantities").glob("*.csv")):
        table = pd.read_csv(DATA / "quantities" / f"{name}.csv")
        y, groups, fold = (table.pop(column).to_numpy() for column in ("value", "sample", "fold"))
        X, errors = table.to_numpy(np.float32), []
        for model, build in builders.items():
            residuals = [
                build().fit(X[~test], y[~test], groups[~test]).predict(X[test]) - y[test]
                for test in (fold == number for number in np.unique(fold[fold >= 0]))
            ]
            errors.append(f"{model} {np.sqrt(np.mean(np.concatenate(residuals) ** 2)):.4g}")
        show(f"RMSE on {name}", ", ".join(errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=["throughput", "epoch", "race", "accuracy", "quantities"])
    parser.add_argument("--models", nargs="+", default=list(PAPERS))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.part in (None, "throughput"):
        throughput(arguments.device)
    if arguments.part is None:
        paper_sizes(arguments.device)
    elif arguments.part == "epoch":
        for model in arguments.models:
            show(f"An epoch of {model} ({arguments.device})", one_epoch(model, arguments.device))
    elif arguments.part == "race":
        race(arguments.tables, arguments.device)
    elif arguments.part == "accuracy":
        accuracy(arguments.tables, arguments.models, arguments.device)
    elif arguments.part == "quantities":
        quantities(arguments.tables, arguments.models, arguments.device)
