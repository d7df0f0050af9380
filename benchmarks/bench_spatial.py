"""resnet3d beside the same network in plain PyTorch: maps, training and memory.

`--full` lets plain training run until it reaches the accuracy, not only until it has lost by the target.
"""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np
import torch
from harness import DATA, best_time, compare, run_bandwise, show
from torch import nn

import bandwise
from bandwise.io.cubes import read_mask
from bandwise.networks.module import ACTIVATIONS
from bandwise.networks.spatial import ArrayImage, ResNet3D, Windows
from bandwise.runtime.cube_input import scene_for
from bandwise.runtime.cube_map import classify_pixels
from bandwise.simulate import write_captures

PINES = DATA / "cubes" / "indian-pines"
ACCURACY, SOONER = 0.98, 5
WATCHED_PIXELS = 2000
# How many tiles, and their side. PyTorch hands a single small one to its own slow convolution, and not to oneDNN.
PEER_TILES = (1, 32), (2, 16), (2, 32), (2, 64), (4, 16), (4, 32)


def convolution(inputs, outputs, side=1, taps=1, stride=1):
    layer = nn.Conv3d(inputs, outputs, (taps, side, side), (stride, 1, 1), (taps // 2, 0, 0), bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.BatchNorm3d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, side, activation, projected):
        super().__init__()
        self.activation = activation()
        self.shortcut = convolution(32, 32) if projected else nn.Identity()
        self.inner = slice(1, -1) if side == 3 else slice(None)
        self.body = nn.Sequential(
            convolution(32, 16), activation(), convolution(16, 16, side, 3), activation(), convolution(16, 32)
        )

    def forward(self, x):
        return self.activation(self.body(x) + self.shortcut(x[..., self.inner, self.inner]))


def plain_network(length, activation, projected=False, classes=16):
    """resnet3d as it is usually written, for (n, 1, length, 7, 7) windows."""
    return nn.Sequential(
        convolution(1, 32, 1, 7, 2),
        activation(),
        nn.MaxPool3d((3, 1, 1), (2, 1, 1), (1, 0, 0)),
        *(Bottleneck(side, activation, projected) for side in (1, 1, 3, 3)),
        nn.AvgPool3d((1, 3, 3)),
        nn.Flatten(),
        nn.Linear(32 * -(-length // 4), classes),
    )


def for_inference(module):
    """With each BatchNorm folded into its convolution, and activations in place."""
    for name, child in module.named_children():
        if isinstance(child, nn.Sequential) and isinstance(child[-1], nn.BatchNorm3d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(*child))
        else:
            for_inference(child)
    if isinstance(module, nn.ReLU | nn.ELU):
        module.inplace = True
    return module


def window_cutter(image):
    padded = np.pad(image.astype(np.float32), ((3, 3), (3, 3), (0, 0)), "reflect")
    view = np.lib.stride_tricks.sliding_window_view(padded, (7, 7), (0, 1))
    return lambda places: torch.from_numpy(view[np.divmod(places, image.shape[1])][:, None].copy())


def map_speed(cube, protocol, copies):
    """On copies × copies of the scene. Speed does not depend on the weights, so neither side has learned."""
    options = {"model": "resnet3d", "protocol": protocol, "settings": {"max_steps": 2}, "folds": 0}
    result = bandwise.train(cube, mask=PINES / "random-train.png", **options)
    scene = scene_for(result.model, replace(cube, values=np.tile(cube.values, (copies, copies, 1))))
    ours, pixels = best_time(lambda: classify_pixels(result.model, scene)), np.prod(scene.shape)
    module = result.fit.estimator.module_
    length = module.layout.start.positions
    plain = plain_network(length, ACTIVATIONS[module.layout.activation], protocol == "paper").eval()
    assert sum(map(torch.numel, plain.parameters())) == sum(map(torch.numel, module.parameters()))
    plain = for_inference(plain).to(memory_format=torch.channels_last_3d)

    @torch.inference_mode()
    def peer(count, side):
        """Seconds for the scene, scaled from one batch. Reading and calibrating are not counted."""
        tile = torch.randn(count, 1, length, side + 6, side + 6).to(memory_format=torch.channels_last_3d)

        def scores():
            pooled = nn.functional.avg_pool3d(plain[:-3](tile), (1, 3, 3), 1)
            return plain[-1](pooled.permute(0, 3, 4, 1, 2).flatten(3))

        assert scores().shape[1:3] == (side, side)
        return best_time(scores) * pixels / (count * side**2)

    job = f"Map of {pixels:,} pixels × 200 bands, {protocol} protocol ({pixels / ours:,.0f} pixels/s)"
    compare(job, ours, min(starmap(peer, PEER_TILES)), "PyTorch on the best batch of whole tiles", 10)


def maps(cube):
    map_speed(cube, "default", 4)
    map_speed(cube, "paper", 1)


class Reached(Exception):
    pass


class Watched(ResNet3D):
    """Can predict while it trains."""

    def trained(self, build, source, training):
        def kept():
            self.module_ = build()
            return self.module_

        return super().trained(kept, source, training)


def default_training(cube, labels, train, test):
    """Seconds of training alone, and steps, until the accuracy is reached."""
    known, unseen = (Windows.around([ArrayImage(cube.values)], at * 0, at, 7) for at in (train, test))

    def check(epoch):
        network.module_.eval()
        if (
            network.classes_[network.predict_proba(unseen).argmax(axis=1)] == labels[test]
        ).mean() >= ACCURACY:
            raise Reached(epoch.seconds, epoch.steps)
        network.module_.train()

    network = Watched(on_epoch=check, device="cpu")
    try:
        network.fit(known, labels[train])
    except Reached as reached:
        return reached.args
    raise SystemExit(f"The default protocol did not reach {ACCURACY}.")


def plain_training(cube, labels, train, test, limit):
    """The paper's protocol. Seconds of training alone, and the best accuracy that they gave."""
    known = cube.values.reshape(labels.size, -1)[train]
    cut, y = (
        window_cutter((cube.values - known.mean(axis=0)) / known.std(axis=0)),
        torch.tensor(labels - 1).long(),
    )
    torch.manual_seed(0)
    network, rng = plain_network(len(cube.axis), nn.ELU), np.random.default_rng(0)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-4)
    seconds = best = steps = 0
    while best < ACCURACY and seconds < limit and steps < 10_000:
        start, network = time.perf_counter(), network.train()
        for batch in rng.choice(train, (250, 16)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(cut(batch)), y[batch]).backward()
            optimiser.step()
            steps += 1
            if seconds + time.perf_counter() - start >= limit:
                break
        seconds += time.perf_counter() - start
        with torch.inference_mode():
            right = [
                network.eval()(cut(at)).argmax(1) == y[at] for at in np.array_split(test, len(test) // 32)
            ]
        best = max(best, torch.cat(right).float().mean().item())
    return seconds, best


def training(cube):
    labels, train, test = (
        read_mask(PINES / f"{name}.png", cube.values.shape).labels.ravel()
        for name in ("labels", "random-train", "random-test")
    )
    train, test = (
        np.flatnonzero(train),
        np.random.default_rng(0).permutation(np.flatnonzero(test))[:WATCHED_PIXELS],
    )
    ours, steps = default_training(cube, labels, train, test)
    peer, best = plain_training(cube, labels, train, test, np.inf if "--full" in sys.argv else SOONER * ours)
    name = "plain training" if best >= ACCURACY else f"plain training, which was stopped at {best:.3f}"
    compare(f"Training to {ACCURACY} on Indian Pines ({steps:,} steps)", ours, peer, name, SOONER)


def fruit(folder):
    berries = {"classes": ("sound",), "mixed": True, "decayed": 0.5, "glare": 0.3, "noise": 10, "bands": 224}
    known, new = (write_captures(folder / str(count), count, seed=count, **berries) for count in (3, 12))
    model = folder / "fruit.onnx"
    bandwise.train(known.sheet, model, model="resnet3d", settings={"max_steps": 400}, folds=0)
    by_pixel = bandwise.train(known.sheet, model="lda", folds=0).model
    curve, peer = (
        bandwise.evaluate(one, new.sheet, positive="decayed").detection for one in (model, by_pixel)
    )
    figure = f"{curve.at(1)[0]:.3f} of {curve.regions} patches (lda on single pixels: {peer.at(1)[0]:.3f})"
    show("Detection at one false positive per image, simulated fruit", figure, 0.97, curve.at(1)[0] >= 0.97)
    large = write_captures(folder / "large", 1, 2000, 640, **berries).sheet
    for job, command in {
        "Map": ["predict", model, large, "-o", folder / "map.png"],
        "Training": [
            "train",
            large,
            "--model",
            "resnet3d",
            "--set",
            "max_steps=20",
            "--folds",
            0,
            "-o",
            model,
        ],
    }.items():
        seconds, peak = run_bandwise(*command)
        figure = f"{peak:,.0f} MB, {seconds:.1f} s"
        show(f"{job} of a simulated 640 × 2,000 × 224 cube: peak memory", figure, "2 GB", peak < 2000)


if __name__ == "__main__":
    chosen = {"maps", "training", "fruit"}.intersection(sys.argv) or {"maps", "training", "fruit"}
    if PINES.is_dir():
        for part in (maps, training):
            if part.__name__ in chosen:
                part(bandwise.read(PINES / "scene.hdr"))
    if "fruit" in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            fruit(Path(scratch))
