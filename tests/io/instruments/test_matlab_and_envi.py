import numpy as np
import pytest
from scipy.io import savemat
from spectral.io.envi import SpectralLibrary

import bandwise
from bandwise import Axis, InputError

VALUES = np.random.default_rng(0).random((3, 8))
NM = np.linspace(1000, 1070, 8)


@pytest.fixture
def read(tmp_path):
    def read(variables, **options):
        savemat(tmp_path / "a.mat", variables)
        return bandwise.read(tmp_path / "a.mat", **options)

    return read


def cells(*rows):
    array = np.empty((len(rows), len(rows[0])), object)
    for (row, column), _ in np.ndenumerate(array):
        array[row, column] = rows[row][column]
    return array


@pytest.mark.parametrize("stored", [VALUES, VALUES.T])
def test_the_axis_shows_which_way_a_matrix_lies(read, stored):
    spectra = read({"X": stored, "wavelengths": NM, "y": [1, 2, 2], "names": cells(["a", "007", "c"])})
    np.testing.assert_array_equal(spectra.values, VALUES)
    assert spectra.axis == Axis(NM, "nm")
    assert spectra.meta.to_dict("list") == {"y": ["1", "2", "2"], "names": ["a", "007", "c"]}


def test_without_an_axis_the_labels_or_the_user_show_it(read):
    assert read({"X": VALUES.T, "y": [1, 2, 2]}).values.shape == (3, 8)
    with pytest.raises(InputError, match="layout="):
        read({"X": VALUES})
    assert read({"X": VALUES}, layout="rows").axis == Axis.numbered(8)


def test_several_matrices_need_a_choice(read):
    variables = {"Xcal": VALUES, "Xtest": VALUES[:2], "wl": NM}
    with pytest.raises(InputError, match=r"Xcal, Xtest.*sheet="):
        read(variables)
    assert len(read(variables, sheet="Xtest")) == 2


def test_an_eigenvector_dataset(read):
    dataset = {
        "data": VALUES,
        "label": cells([np.array(["s1", "s2", "s3"]), "Sample"], ["", ""]),
        "axisscale": cells([[], ""], [NM[::-1], "Wavenumber (cm-1)"]),
        "class": cells([[1, 2, 1], "Grade"], [[], ""]),
        "classlookup": cells([cells([0, "Class 0"], [1, "good"], [2, "bad"])], [[]]),
        "datasetversion": "5.0",
    }
    spectra = read({"oils": dataset})
    np.testing.assert_array_equal(spectra.values, VALUES[:, ::-1])
    assert spectra.axis == Axis(NM, "cm-1")
    assert spectra.meta.to_dict("list") == {"Sample": ["s1", "s2", "s3"], "Grade": ["good", "bad", "good"]}


def test_an_envi_library_written_by_spectral_python(tmp_path):
    values = np.where(VALUES > 0.9, -1.23e34, VALUES)
    header = {"wavelength": NM / 1000, "wavelength units": "Micrometers", "spectra names": ["a", "b", "c"]}
    SpectralLibrary(values, header).save(str(tmp_path / "library"))
    for path in (tmp_path / "library.hdr", tmp_path / "library.sli", tmp_path):
        spectra = bandwise.read(path)
        np.testing.assert_allclose(spectra.values, np.where(VALUES > 0.9, np.nan, VALUES), rtol=1e-6)
        assert (spectra.axis, spectra.meta["name"].tolist()) == (Axis(NM, "nm"), ["a", "b", "c"])


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_positions_inside_the_matrix(read, turn):
    spectra = read({"data": turn(np.vstack([NM, VALUES]))})
    assert (spectra.axis, spectra.values.tolist()) == (Axis(NM), VALUES.tolist())
