import numpy as np
import pandas as pd
import pytest

from bandwise.data import Axis, InputError, Spectra


def test_percent_and_detector_steps_are_applied_on_use_only():
    stored = np.array([[10.0, 20, 30, 90, 100]])
    spectra = Spectra(stored, Axis([998, 999, 1000, 1001, 1002], "nm"), percent=True, joins=(1000,))
    np.testing.assert_allclose(spectra.measured(), [[0.1, 0.2, 0.3, 0.4, 0.5]], rtol=1e-5)
    assert spectra.values[0, 3] == 90


def test_columns_are_found_in_any_case_and_typos_get_a_suggestion():
    spectra = Spectra(np.ones((2, 1)), Axis([1]), pd.DataFrame({"Country ": [" Italy", None]}))
    assert list(spectra.column("country")) == ["Italy", ""]
    with pytest.raises(InputError, match="Did you mean 'Country '"):
        spectra.column("Contry")


def test_micrometres_become_rising_nanometres():
    axis, order = Axis.from_stored([2.5, 1.1], "um")
    assert axis == Axis([1100, 2500], "nm")
    assert ["first", "second"][order] == ["second", "first"]
