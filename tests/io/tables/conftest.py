import pytest

import bandwise


@pytest.fixture
def read_text(tmp_path):
    def read(text, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return bandwise.read(path, **options)

    return read
