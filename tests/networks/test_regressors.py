import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.metrics import r2_score
from sklearn.utils.estimator_checks import check_estimator

from bandwise.networks import NETWORK_REGRESSORS, NETWORKS, DivergedError
from bandwise.networks.training import Training
from bandwise.report.network import curves_figure

torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def data():
    """Two peaks under a sloping baseline. Their heights are quantities in very different units."""
    rng, axis = np.random.default_rng(0), np.linspace(0, 1, 40)
    heights = rng.normal(size=(300, 2))
    peaks = np.exp(-(((axis - np.array([[0.3], [0.7]])) / 0.08) ** 2))
    X = 0.1 * heights @ peaks + rng.normal(size=(300, 1)) * axis + rng.normal(0, 0.005, (300, 40))
    return X.astype(np.float32), heights * [500, 0.001] + [9000, 0.02]


@pytest.mark.parametrize("name", NETWORKS)
def test_each_network_learns_two_quantities_with_gaps_and_saves_them_in_their_units(name, data, run_graph):
    X, y = data
    given = y[:200].copy()
    given[:110, 0] = given[100:, 1] = np.nan
    small = {"width": 0.25, "depth": 3} if "cnn" in name else {}
    network = NETWORK_REGRESSORS[name](max_steps=150, **small).fit(X[:200], given)
    predicted = network.predict(X[200:])
    assert r2_score(y[200:], predicted, multioutput="raw_values").min() > 0.9
    np.testing.assert_allclose((run_graph(network, X[200:]) - predicted) / y.std(axis=0), 0, atol=1e-3)


def test_a_gap_adds_nothing_to_the_loss_or_its_gradient():
    from bandwise.networks.trainer import SquaredError

    scores = torch.tensor([[1.0, 5.0], [2.0, 0.0]], requires_grad=True)
    objective = SquaredError(Training(steps=1, epoch_steps=1, batch_size=2))
    loss, _ = objective.of_batch(scores, torch.tensor([[0.0, np.nan], [0.0, 1.0]]))
    loss.backward()
    assert loss.item() == (1 + 4 + 1) / 3
    torch.testing.assert_close(scores.grad, torch.tensor([[1.0, 0.0], [2.0, -1.0]]) * 2 / 3)


def test_early_stopping_shows_the_explained_variance_of_rows_set_aside(data):
    X, y = data
    network = NETWORK_REGRESSORS["ann"](epochs=20, patience=3).fit(X, y[:, 0], np.arange(300) // 3)
    kept = network.history_.epochs[network.history_.kept - 1]
    assert network.predict(X).shape == (300,)
    assert kept.validation_accuracy == pytest.approx(1 - kept.validation_loss) and kept.validation_loss < 0.1
    assert "Variance explained" in [text.get_text() for text in curves_figure(network.history_).findobj(Text)]


def test_a_constant_quantity_is_predicted_exactly(data):
    X, y = data
    network = NETWORK_REGRESSORS["ann"](max_steps=5).fit(X, np.column_stack([y[:, 0], np.full(300, 7.0)]))
    assert set(network.predict(X)[:, 1]) == {7.0}


def test_the_papers_protocol_trains_on_the_squared_error_and_divergence_is_reported(data):
    network = NETWORK_REGRESSORS["ann"](protocol="paper", epochs=2)
    assert network.fit(*data).history_.training.loss == "squared-error"
    with pytest.raises(DivergedError):
        network.set_params(optimiser="sgd", learning_rate=100.0).fit(*data)


def test_it_passes_the_checks_of_scikit_learn():
    check_estimator(NETWORK_REGRESSORS["ann"](max_steps=30, precision="float32"), on_skip=None)
