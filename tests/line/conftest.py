import pytest


@pytest.fixture
def aravis():
    """Aravis with only its simulated camera, which runs in this process. No network or USB port is searched."""
    gi = pytest.importorskip("gi", reason="cameras need the extra `camera`")
    try:
        gi.require_version("Aravis", "0.8")
    except ValueError:
        pytest.skip("cameras need Aravis 0.8 (Debian: gir1.2-aravis-0.8)")
    from gi.repository import Aravis

    for index in range(Aravis.get_n_interfaces()):
        Aravis.disable_interface(Aravis.get_interface_id(index))
    Aravis.enable_interface("Fake")
    return Aravis
