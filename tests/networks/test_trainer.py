"""The trainer: repeatable, resumable, and honest about runs that fail."""

import copy
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bandwise.data import InputError, collect_notes
from bandwise.networks import NETWORKS, DivergedError
from bandwise.networks.batches import UNLABELLED, draw_rows, pass_steps, set_aside
from bandwise.networks.training import Regime, Training

torch = pytest.importorskip("torch")
from bandwise.networks.devices import choose_device, number_format  # noqa: E402
from bandwise.networks.trainer import train  # noqa: E402

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
RNG = np.random.default_rng(0)
Y = np.arange(60) % 3
X = (RNG.normal(size=(60, 12)) + 2 * np.eye(12)[Y]).astype(np.float32)


def small(**settings):
    return NETWORKS["cnn-msra"](**{"depth": 2, "widths": (4,), "dense_width": 16, "epochs": 5, **settings})


def interrupt_after(number):
    def on_epoch(epoch):
        if epoch.number == number:
            raise KeyboardInterrupt

    return on_epoch


def interrupted(checkpoint, after=3, **settings):
    with pytest.raises(KeyboardInterrupt):
        small(checkpoint=checkpoint, on_epoch=interrupt_after(after), **settings).fit(X, Y)
    return checkpoint


def epochs_run(X, y, **settings):
    seen = []
    network = small(on_epoch=lambda epoch: seen.append(epoch.number), **settings).fit(X, y)
    return network, seen


class Pictures:
    """A source of another form than spectra: one batch of images, partly labelled pixel by pixel."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.images = rng.normal(size=(4, 2, 5, 5)).astype(np.float32)
        self.masks = np.where(rng.random((4, 5, 5)) < 0.3, UNLABELLED, self.images.argmax(axis=1))

    def batches(self, size, rng):
        while True:
            yield self.images, self.masks

    def validation_batches(self):
        yield self.images, self.masks

    def fingerprint(self):
        return "pictures"


@pytest.mark.parametrize("optimiser", ["sgd", "adam", "adamw", "rmsprop"])
def test_steps_equal_a_plain_loop_on_any_module(optimiser):
    torch.manual_seed(0)
    source, module = Pictures(), torch.nn.Conv2d(2, 2, 1)
    plain = copy.deepcopy(module)
    training = Training(
        steps=7,
        epoch_steps=3,
        batch_size=4,
        optimiser=optimiser,
        learning_rate=0.05,
        schedule="one-cycle",
        l2=0.1,
    )
    history = train(module, source, training, device="cpu")

    kind = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}[optimiser]
    groups = [{"params": [plain.weight], "weight_decay": 0.1}, {"params": [plain.bias], "weight_decay": 0}]
    reference, images, masks = (
        getattr(torch.optim, kind)(groups),
        *map(torch.tensor, next(source.batches(4, None))),
    )
    for step in range(7):
        for group in reference.param_groups:
            group["lr"] = training.rate(step)
        reference.zero_grad()
        torch.nn.functional.cross_entropy(plain(images), masks, ignore_index=-1).backward()
        reference.step()
    torch.testing.assert_close(module.state_dict(), plain.state_dict())
    assert [epoch.steps for epoch in history.epochs] == [3, 6, 7]
    recalls = [(plain(images).argmax(1)[masks == label] == label).float().mean() for label in (0, 1)]
    assert history.epochs[-1].validation_accuracy == pytest.approx(np.mean(recalls))


def test_mixed_precision_steps_equal_plain_autocast(monkeypatch):
    monkeypatch.setattr("bandwise.networks.trainer.number_format", lambda *_: torch.bfloat16)
    torch.manual_seed(0)
    source, module = Pictures(), torch.nn.Conv2d(2, 2, 1)
    plain = copy.deepcopy(module)
    training = Training(steps=4, epoch_steps=2, batch_size=4, optimiser="sgd", learning_rate=0.5)
    train(module, source, training, device="cpu")

    reference = torch.optim.SGD(plain.parameters(), lr=0.5)
    for _ in range(4):
        reference.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            scores = plain(torch.tensor(source.images))
        torch.nn.functional.cross_entropy(
            scores.float(), torch.tensor(source.masks), ignore_index=-1
        ).backward()
        reference.step()
    torch.testing.assert_close(module.state_dict(), plain.state_dict())


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_repeats_a_run_and_leaves_the_callers_random_numbers_alone(device):
    before = torch.get_rng_state()
    first, again, other = (small(random_state=seed, device=device).fit(X, Y) for seed in (1, 1, 2))
    assert torch.equal(before, torch.get_rng_state())
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert not np.allclose(first.predict_proba(X), other.predict_proba(X))
    assert first.history_.device == device


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("settings", [{}, {"optimiser": "sgd"}, {"optimiser": "rmsprop"}, {"patience": 5}])
def test_an_interrupted_run_resumes_after_its_last_epoch_to_the_same_bits(tmp_path, settings, device):
    settings = {**settings, "device": device}
    checkpoint = interrupted(tmp_path / "new folder" / "fold0", **settings)
    resumed, seen = epochs_run(X, Y, checkpoint=checkpoint, **settings)
    unbroken = small(**settings).fit(X, Y)
    assert seen == [4, 5]
    np.testing.assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))
    assert [epoch.loss for epoch in resumed.history_.epochs] == [e.loss for e in unbroken.history_.epochs]


def test_a_float16_run_learns_and_resumes_with_its_loss_scale(tmp_path, monkeypatch):
    monkeypatch.setattr("bandwise.networks.trainer.number_format", lambda *_: torch.float16)
    settings = {"epochs": 30, "learning_rate": 0.03, "device": "cpu"}
    resumed, _ = epochs_run(X, Y, checkpoint=interrupted(tmp_path / "run", **settings), **settings)
    np.testing.assert_array_equal(resumed.predict_proba(X), small(**settings).fit(X, Y).predict_proba(X))
    assert resumed.score(X, Y) > 0.6


def test_a_checkpoint_is_written_during_the_run_and_holds_no_pickle(tmp_path):
    def crash(epoch):
        raise MemoryError

    with pytest.raises(MemoryError):
        small(checkpoint=tmp_path / "run", on_epoch=crash).fit(X, Y)
    with np.load(tmp_path / "run", allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "fiS" for name in arrays)
    assert epochs_run(X, Y, checkpoint=tmp_path / "run")[1] == [2, 3, 4, 5]


def test_a_finished_run_is_not_repeated(tmp_path):
    first, _ = epochs_run(X, Y, checkpoint=tmp_path / "run")
    again, seen = epochs_run(X, Y, checkpoint=tmp_path / "run")
    assert seen == []
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))


@pytest.mark.parametrize(
    "change",
    [
        {"X": X[::-1]},
        {"y": np.roll(Y, 1)},
        {"learning_rate": 0.02},
        {"activation": "elu"},
        {"initialisation": "xavier"},
        {"dropout": 0.05},
        {"augmentation": 0.01},
        {"balance": False},
        {"scaling": "standard"},
        {"random_state": 5},
    ],
)
def test_a_checkpoint_of_other_data_or_settings_is_not_used(tmp_path, change):
    checkpoint = interrupted(tmp_path / "run", after=1, epochs=2)
    assert epochs_run(**{"X": X, "y": Y, **change}, epochs=2, checkpoint=checkpoint)[1] == [1, 2]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_checkpoint_is_named_and_replaced(tmp_path, kept):
    checkpoint = interrupted(tmp_path / "run")
    checkpoint.write_bytes(checkpoint.read_bytes()[: int(kept * checkpoint.stat().st_size)])
    with collect_notes() as notes:
        assert epochs_run(X, Y, checkpoint=checkpoint)[1] == [1, 2, 3, 4, 5]
    assert "damaged" in notes[0]


@pytest.mark.parametrize(("optimiser", "rate"), [("sgd", 1e6), ("adam", 100.0)])
def test_a_diverging_run_is_reported_and_leaves_nothing(tmp_path, optimiser, rate):
    network = small(optimiser=optimiser, learning_rate=rate, checkpoint=tmp_path / "run")
    with pytest.raises(DivergedError, match=r"settings={'learning_rate': 0\.001},"):
        network.fit(X, Y)
    assert not hasattr(network, "module_")
    assert not list(tmp_path.iterdir())


def test_early_stopping_keeps_the_best_epochs_weights():
    noise = np.random.default_rng(0).permutation(Y)
    settings = {"schedule": "constant", "learning_rate": 0.01, "patience": 4}
    stopped = NETWORKS["mlp"](epochs=200, **settings).fit(X, noise)
    history = stopped.history_
    assert history.kept == 1 + np.argmin([epoch.validation_loss for epoch in history.epochs])
    assert len(history.epochs) == history.kept + 4
    at_best = NETWORKS["mlp"](epochs=history.kept, **settings).fit(X, noise)
    np.testing.assert_array_equal(stopped.predict_proba(X), at_best.predict_proba(X))


def test_samples_that_are_set_aside_are_whole_and_shape_nothing_but_the_stop():
    groups = np.arange(60) % 30
    training, aside = set_aside(Y, groups, seed=0)
    assert set(Y[aside]) == {0, 1, 2}
    assert not set(groups[training]) & set(groups[aside])
    changed = X.copy()
    changed[aside] += 3
    first, second = (small(patience=1, epochs=1).fit(values, Y, groups) for values in (X, changed))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.history_.epochs[0].validation_loss != second.history_.epochs[0].validation_loss


@pytest.mark.parametrize(
    ("rows", "samples", "stops"), [(600, 600, False), (6000, 6, False), (6000, 60, True)]
)
def test_by_default_only_a_large_table_of_many_samples_spares_some_for_early_stopping(rows, samples, stops):
    index = np.arange(rows)
    network = NETWORKS["ann"](max_steps=2).fit(X[index % 60], index % 3, index % samples)
    assert (network.history_.epochs[0].validation_loss is not None) == stops


def test_the_tobacco_papers_hours_of_training_are_announced():
    with collect_notes() as notes, pytest.raises(KeyboardInterrupt):
        NETWORKS["cnn-msra"](
            protocol="paper", depth=1, width=0.1, dense_layers=1, on_epoch=interrupt_after(1)
        ).fit(X, Y)
    assert "990,000 steps" in notes[0]


def test_early_stopping_gives_way_where_each_class_has_one_sample():
    with collect_notes() as notes:
        history = small(patience=1).fit(X, Y, groups=Y).history_
    assert history.kept == 5
    assert "too few samples" in notes[0]


@given(rows=st.integers(2, 200), size=st.integers(2, 70))
def test_a_pass_holds_every_row_once_and_no_batch_of_one(rows, size):
    drawn = draw_rows(np.zeros(rows, int), size, np.random.default_rng(0), balance=False)
    batches = list(islice(drawn, pass_steps(rows, size)))
    assert sorted(np.concatenate(batches)) == list(range(rows))
    assert all(2 <= len(batch) <= size + 1 for batch in batches)


def test_a_last_batch_of_one_does_not_break_batch_norm():
    network = NETWORKS["cnn-bn"](protocol="paper", width=0.02, batch_size=59, epochs=2).fit(X, Y)
    assert np.isfinite(network.predict_proba(X[:1])).all()


@pytest.mark.parametrize("steps", [1, 3, 15])
def test_a_short_run_leaves_batch_norm_with_the_datas_statistics(steps):
    raw = 0.01 * X + 5
    norm = small(protocol="paper", epochs=steps, batch_size=60).fit(raw, Y).module_.input_norm
    assert norm.running_mean.item() == pytest.approx(raw.mean(), rel=1e-4)
    assert norm.running_var.item() == pytest.approx(raw.var(ddof=1), rel=1e-2)


def test_balancing_draws_a_rare_class_as_often_as_a_common_one():
    classes = np.repeat([0, 1], [990, 10])
    rows = np.concatenate(list(islice(draw_rows(classes, 50, np.random.default_rng(0), balance=True), 100)))
    assert classes[rows].mean() == pytest.approx(0.5, abs=0.03)


@given(rows=st.integers(2, 10**6), steps=st.integers(2, 10**6))
def test_schedules_run_their_whole_course_at_any_length(rows, steps):
    training = Regime(max_steps=steps, batch_size=16, schedule="exponential", learning_rate=0.01).training(
        rows, 0
    )
    assert training.epochs <= 2000
    assert (training.rate(0), training.rate(steps - 1)) == pytest.approx((0.01, 0.01 * 0.99**599))
    cycle = replace(training, schedule="one-cycle")
    assert all(0 < cycle.rate(step) <= 0.01 for step in (0, steps // 7, steps - 1))


def test_another_optimiser_does_not_inherit_adamws_decay():
    training = small(optimiser="sgd", epochs=1).fit(X, Y).history_.training
    assert (training.learning_rate, training.l2) == (0.01, 1e-4)


def test_a_full_gpu_is_reported_with_a_remedy(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("bandwise.networks.trainer.Stepper.step", full)
    with pytest.raises(InputError, match="batch_size"):
        small().fit(X, Y)


def test_an_absent_device_is_refused_and_auto_falls_back(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    for name in ("cuda", "mps"):
        with pytest.raises(InputError, match="Use device='cpu'"):
            small(device=name).fit(X, Y)


def test_a_processor_without_bfloat16_trains_in_float32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True})
    assert number_format(torch.device("cpu"), "mixed") == torch.float32
