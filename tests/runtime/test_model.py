from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bandwise
from bandwise.data import Axis, InputError, Spectra
from bandwise.runtime import model_file
from bandwise.runtime.model import Model


@pytest.fixture(scope="module")
def spectra(make_table):
    return replace(bandwise.read(make_table()), signal="absorbance")


@pytest.fixture(scope="module")
def model(spectra):
    return bandwise.train(spectra, model="lda", preprocess="snv,d1", folds=0).model


def test_the_file_is_standard_onnx_that_survives_other_tools(model, spectra):
    proto = onnx.load_from_string(model.content)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(model.content)
    assert [output.name for output in session.get_outputs()] == ["probabilities", "novelty"]
    probabilities, novelty = session.run(None, {"spectra": spectra.measured()})
    assert probabilities.shape == (30, 3) and novelty.shape == (30,)
    assert Model(proto.SerializeToString()).info == model.info


def test_the_linear_form_gives_the_models_probabilities(model, spectra):
    form, X = model.linear_form(), spectra.values
    assert form.steps == ("snv",)
    snv = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    odds = np.exp((snv - form.centre) @ form.weights + form.bias)
    np.testing.assert_allclose(odds / odds.sum(axis=1, keepdims=True), model.run(X)[0], atol=1e-3)


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_damage_is_refused(model, place, truncate):
    at = int(place * len(model.content))
    rest = b"" if truncate else bytes([model.content[at] ^ 1]) + model.content[at + 1 :]
    with pytest.raises(InputError, match=r"damaged|not a bandwise model"):
        Model(model.content[:at] + rest)


def test_foreign_newer_and_outward_pointing_files_are_told_apart(model, monkeypatch):
    foreign = onnx.load_from_string(model.content)
    foreign.producer_name = "other"
    del foreign.metadata_props[:]
    with pytest.raises(InputError, match="not a bandwise model"):
        Model(foreign.SerializeToString())
    outward = onnx.load_from_string(model.content)
    onnx.external_data_helper.set_external_data(outward.graph.initializer[0], "weights.bin")
    with pytest.raises(InputError, match="points to other files"):
        Model(model_file.seal(outward, model.info))
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 12)
        newer = model_file.seal(onnx.load_from_string(model.content), model.info)
    for content in (newer, newer[:-90]):
        with pytest.raises(InputError, match=r"format 12.*Upgrade"):
            Model(content)


def test_bad_spectra_are_unknown_and_spoil_no_other(model, spectra):
    values = spectra.values.copy()
    values[0, 5], values[1], values[2, 0] = np.nan, 0.5, np.inf
    values[3] = np.random.default_rng(0).normal(0.5, 0.1, 40)
    result, clean = model.predict(replace(spectra, values=values)), model.predict(spectra)
    assert list(result["class"][:4]) == ["unknown"] * 4
    assert result.loc[0, ["best_class", "confidence", "p_a"]].isna().all()
    pd.testing.assert_frame_equal(result[4:], clean[4:])


def test_clashing_input_columns_get_a_prefix(model, spectra):
    meta = pd.DataFrame({"class": ["x"], "input_class": ["y"], "p_a": ["z"]})
    result = model.predict(Spectra(spectra.values[:1], spectra.axis, meta))
    assert list(result.columns) == [
        *["input_input_class", "input_class", "input_p_a"],
        *["class", "is_unknown", "best_class", "confidence", "p_a", "p_b", "p_c", "novelty", "reason"],
    ]


def test_axis_and_signal_are_checked(model, spectra, caplog):
    with pytest.raises(InputError, match="holds counts, but the model was trained on absorbance"):
        model.predict(replace(spectra, signal="counts"))
    finer = Axis(np.linspace(1000, 1195, 150), "nm")
    values = np.array([np.interp(finer.values, spectra.axis.values, row) for row in spectra.values])
    assert list(model.predict(Spectra(values, finer))["best_class"]) == list(spectra.meta["label"])
    assert "interpolated" in caplog.text
