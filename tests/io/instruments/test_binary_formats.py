"""Files written here from each format's layout. Published files are read in test_dispatch.py."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bandwise
from bandwise import InputError

X = np.linspace(1000, 1014, 8)
Y = np.array([1, 2, 7, 3, 2, -1, 1, 0.5]) / 8


def packed(size, *fields, order="<"):
    content = bytearray(size)
    for offset, layout, *values in fields:
        struct.pack_into(order + layout, content, offset, *values)
    return bytes(content)


def floats(values, dtype="<f4"):
    return np.asarray(values).astype(dtype).tobytes()


def spc(flags=0, exponent=-128, order="<", x_kind=3, count=1):
    version = 0x4B if order == "<" else 0x4C
    header = packed(
        512, (0, "BBxbIddIBB", flags, version, exponent, 8, X[0], X[-1], count, x_kind, 2), order=order
    )
    bits = 16 if flags & 1 else 32
    parts = [floats(X, order + "f4") if flags & 0x80 else b""]
    for index in range(count):
        own = exponent + index
        data = (
            floats(Y, order + "f4")
            if own == -128
            else floats(Y * 2.0 ** (bits - own), f"{order}i{bits // 8}")
        )
        parts += [packed(32, (1, "b", own)), data]
    return header + b"".join(parts)


def old_spc():
    words = (Y * 2**30).astype("<i4").view("<u2").reshape(-1, 2)[:, ::-1]
    return packed(256, (0, "BBhfffBB", 0, 0x4D, 2, 8, X[0], X[-1], 3, 2)) + words.tobytes()


def opus(*results, form=0, channel=0):
    """Each result is (content code, values), in the order of writing. The axis falls."""
    blocks = []
    for content, values in results or [(4, Y)]:
        numbers = {"FXV": X[-1], "LXV": X[0], "CSF": 2.0, "MNY": values.min(), "MXY": values.max()}
        parameters = b"".join(
            struct.pack("<4sHHd", key.encode(), 1, 4, value) for key, value in numbers.items()
        )
        parameters += struct.pack("<4sHHi4sHH4s8s", b"NPT", 0, 2, 8, b"DXU", 3, 2, b"WN", b"END")
        code = form << 19 | channel << 15 | content << 10 | (7 if content == 1 else 15)
        body = floats(values[::-1] / 2)
        if form == 2:  # a series of three runs, of which two were stored, each with its own record
            body = struct.pack("<6i", 0, 3, 24, 32, 152, 0) + 2 * (body + bytes(152))
        blocks += [(code | 16, parameters), (code, bytes(12 * (form == 4)) + body)]
    offsets = np.cumsum([24 + 12 * len(blocks)] + [len(body) for _, body in blocks])
    directory = (
        struct.pack("<III", c, len(body) // 4, at) for (c, body), at in zip(blocks, offsets, strict=False)
    )
    header = struct.pack("<4sdIII", b"\n\n\xfe\xfe", 920622, 24, len(blocks), len(blocks))
    return header + b"".join(directory) + b"".join(body for _, body in blocks)


def omnic(y_kind=17):
    directory = [(294, "H", 2), (304, "HII", 2, 340, 28), (320, "HII", 3, 368, 32)]
    header = (344, "IB3xB3xff", 8, 1, y_kind, X[-1], X[0])
    return packed(368, (0, "18s", b"Spectral Data File"), (30, "3s", b"oil"), *directory, header) + floats(
        Y[::-1]
    )


def asd(version=b"as7", kind=1):
    fields = [
        (0, "3s", version),
        (186, "B", kind),
        (191, "ffB", X[0], 2, 2),
        (204, "H", 8),
        (444, "ff", 1006, 1800),
    ]
    if version == b"ASD":
        return packed(484, *fields) + floats(Y, "<f8")
    reference = struct.pack("<H16xH5s", 0xFFFF, 5, b"white")
    return packed(484, *fields) + floats(Y * X, "<f8") + reference + floats(X, "<f8")


def foss():
    segments = [(160, "3H", 2, 3, 5), (202, "H", 1), (204, "2f", X[0], X[3]), (232, "2f", 2, 2)]
    header = packed(896, (0, "5H", 2, 1, 1, 8, 1), *segments, (260, "2f", X[2], X[-1]), (384, "3s", b"fat"))
    deleted = packed(512, (0, "3s", b"old"), (15, "B", 1))
    return (
        header
        + deleted
        + packed(512, (0, "3s", b"007"), (29, "5s", b"wheat"), (256, "8f", *Y), (384, "f", 1.5))
    )


def micronir():
    start = b"\x04MNIR\x013" + struct.pack("<5I", 4, 8, 2, 0, 0) + b"\x03oil\x00\x02N1"
    return start + struct.pack("<3d12x", 33, X[0], X[-1]) + b"\x02me" + floats([*Y, 0, 0], "<f8")


FILES = {
    "floats.spc": (spc(), "nm", "absorbance"),
    "whole.spc": (spc(exponent=2), "nm", "absorbance"),
    "short.spc": (spc(0x01, 2), "nm", "absorbance"),
    "big-endian.spc": (spc(exponent=2, order=">"), "nm", "absorbance"),
    "many-with-axis.spc": (spc(0x84, 2, count=3, x_kind=1), "cm-1", "absorbance"),
    "old.spc": (old_spc(), "nm", "absorbance"),
    "opus.0": (opus(), "cm-1", "absorbance"),
    "compact.0": (opus(form=4), "cm-1", "absorbance"),
    "series.0": (opus(form=2), "cm-1", "absorbance"),
    "second-channel.0": (opus(channel=1), "cm-1", "absorbance"),
    "omnic.SPA": (omnic(), "cm-1", "absorbance"),
    "new.asd": (asd(), "nm", "reflectance"),
    "asd.000": (asd(b"ASD"), "nm", "reflectance"),
    "foss.cal": (foss(), "nm", "absorbance"),
    "micronir.sam": (micronir(), "nm", None),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content)
        return bandwise.read(tmp_path / name, **options)

    return read


@pytest.mark.parametrize("name", FILES)
def test_values_axis_and_signal(read, name):
    content, unit, signal = FILES[name]
    spectra = read(name, content)
    np.testing.assert_allclose(spectra.values, [Y] * {"many-with-axis.spc": 3, "series.0": 2}.get(name, 1))
    assert (spectra.axis, spectra.signal) == (bandwise.Axis(X, unit), signal)


@pytest.mark.parametrize("name", FILES)
@given(share=st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(read, name, share):
    content = FILES[name][0]
    with pytest.raises(InputError, match=name):
        read(name, content[: int(share * len(content))])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FILES)
@settings(max_examples=60)
@given(seed=st.integers(0, 10**6))
def test_an_altered_file_is_read_or_refused(read, name, seed):
    rng = np.random.default_rng(seed)
    content = np.frombuffer(FILES[name][0], np.uint8).copy()
    places = (rng.choice(np.flatnonzero(content), 2) + rng.integers(0, 4, 2)) % len(content)
    content[places] = rng.choice([0, 1, 0x7F, 0x80, 0xFF, rng.integers(256)], 2)
    try:
        spectra = read(name, content.tobytes())
    except InputError as error:
        assert name in str(error)
    else:
        assert spectra.values.size <= len(content) / 2
        assert np.isfinite(spectra.axis.values).all()


def test_opus_gives_the_last_result_or_else_what_it_has(read):
    np.testing.assert_allclose(read("a.0", opus((4, Y + 1), (4, Y), (1, Y + 2))).values, [Y])
    assert read("a.0", opus((1, Y), (12, Y))).signal == "reflectance"
    assert read("a.0", opus((1, Y))).signal == "counts"
    np.testing.assert_allclose(read("a.0", opus((5, Y), (4, Y + 1)), signal="transmittance").values, [Y])
    with pytest.raises(InputError, match="no sample spectrum"):
        read("a.0", opus((2, Y)))


def test_asd_joins_and_counts(read):
    assert read("a.asd", asd()).joins == (1006,)
    raw = read("a.asd", asd(kind=0))
    assert (raw.signal, raw.values.tolist()) == ("counts", [list(Y * X)])
    np.testing.assert_allclose(read("a.asd", asd(kind=0), signal="reflectance").values, [Y])


def test_omnic_transmittance_is_percent(read):
    assert read("a.spa", omnic(16)).percent


def test_foss_gives_names_and_constituents_and_skips_deleted_samples(read):
    assert read("a.cal", foss()).meta.to_dict("list") == {
        "name": ["007"],
        "text_1": ["wheat"],
        "fat": ["1.5"],
    }


def test_look_alikes_are_named(read):
    with pytest.raises(InputError, match="BUCHI"):
        read("a.nir", b"NIRCAL Project File Version 2.23")
    with pytest.raises(InputError, match="no optical spectra"):
        read("a.spc", spc(x_kind=5))


def test_spectra_with_their_own_axes_share_the_common_range(read):
    axes = (X, X[2:])
    in_spc = packed(512, (0, "BBxbIddIBB", 0xD4, 0x4B, -128, 0, 0, 0, 2, 1, 2))
    in_spc += b"".join(packed(32, (16, "I", len(x))) + floats(x) + floats(x / 8) for x in axes)
    entries = [
        (304, "HII", 2, 400, 28),
        (320, "HII", 3, 500, 32),
        (336, "HII", 2, 440, 28),
        (352, "HII", 3, 532, 24),
    ]
    headers = [(at, "IB3xB3xff", len(x), 1, 17, x[0], x[-1]) for at, x in zip((404, 444), axes, strict=True)]
    in_omnic = packed(500, (0, "18s", b"Spectral Data File"), (294, "H", 4), *entries, *headers)
    for name, content in (("a.spc", in_spc), ("a.spg", in_omnic + floats(np.concatenate(axes) / 8))):
        spectra = read(name, content)
        assert spectra.axis == bandwise.Axis(X[2:], "cm-1")
        np.testing.assert_allclose(spectra.values, [X[2:] / 8] * 2)


def test_a_shimadzu_file_is_named(read):
    with pytest.raises(InputError, match="Shimadzu"):
        read("a.spc", b"\xd0\xcf\x11\xe0" + bytes(600))


def saved(folder, name, content):
    (folder / name).write_bytes(content)
    return folder / name


def test_perkinelmer(tmp_path):
    def block(key, content):
        return struct.pack("<HI", key, len(content)) + content

    def text(key, words):
        return block(key, struct.pack("<HH", 0x7523, len(words)) + words)

    members = [
        block(35711, block(121, text(35698, b"ann") + text(35700, b"fri jun 28 14:12:32 2019 (GMT+2:00)"))),
        block(35698, struct.pack("<Hdd", 0x751D, X[-1], X[0])),
        block(35701, struct.pack("<HI", 0x752B, 8)),
        text(35703, b"cm-1") + text(35704, b"%T"),
        block(35708, struct.pack("<HI", 0x7516, 64) + floats(Y[::-1], "<f8")),
    ]
    content = b"PEPE2D constant interval DataSet file".ljust(44, b"\0") + block(120, b"".join(members))
    spectra = bandwise.read(saved(tmp_path, "s.sp", content))
    assert (spectra.values.tolist(), spectra.axis.values.tolist()) == ([Y.tolist()], X.tolist())
    assert (spectra.axis.unit, spectra.signal, spectra.percent) == ("cm-1", "transmittance", True)
    assert spectra.meta.iloc[0].to_dict() == {"date": "2019-06-28 14:12:32", "operator": "ann"}
    for size in range(6, len(content), 7):
        with pytest.raises(InputError):
            bandwise.read(saved(tmp_path, "s.sp", content[:size]))


def test_svc(tmp_path):
    rows = "".join(f"{x}  200  {200 * y}  {100 * y}\r\n" for x, y in zip(X, Y, strict=True))
    head = "/*** Spectra Vista SIG Data ***/\r\ntime= 8/6/2015 9:32:30 AM, 8/6/2015 9:37:15 AM\r\ndata= \r\n"
    spectra = bandwise.read(saved(tmp_path, "s.sig", (head + rows).encode()))
    np.testing.assert_allclose(spectra.measured(), [Y])
    assert spectra.meta["date"].tolist() == ["8/6/2015 9:37:15 AM"]


def test_asd_radiance_is_counts_whose_detector_steps_stay(tmp_path):
    spectra = bandwise.read(saved(tmp_path, "s.asd", asd(kind=2)))
    assert spectra.signal == "counts"
    np.testing.assert_array_equal(spectra.measured(), [Y * X])


@pytest.mark.parametrize(("offset", "code", "kind"), [(29, 3, "Kubelka-Munk"), (2, 11, "Raman")])
def test_other_quantities_do_not_join_absorbances(tmp_path, offset, code, kind):
    content = bytearray(saved(tmp_path, "a.spc", spc()).read_bytes())
    content[offset] = code
    assert bandwise.read(saved(tmp_path, "b.spc", content)).signal is None
    with pytest.raises(InputError, match=f"mixes absorbance.*{kind}"):
        bandwise.read(tmp_path)


def test_thousands_of_counts_are_no_absorbance_whatever_the_file_says(tmp_path):
    assert bandwise.read(saved(tmp_path, "s.spc", spc()[:-32] + floats(Y * 1e4))).signal is None


def test_a_preferred_signal_is_taken_from_a_file_that_has_it(tmp_path):
    path = saved(tmp_path, "s.0", opus((4, Y), (12, 2 * Y)))
    assert bandwise.read(path, prefer="reflectance").values.tolist() == [(2 * Y).tolist()]
    assert bandwise.read(path, prefer="transmittance").signal == "absorbance"
