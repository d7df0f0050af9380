"""The folder's page, in Chromium."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

DROP = """(files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
  dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
}"""


def test_dropped_files_are_shown_or_ask_or_say_why(app, page, make_table):
    page.goto(app.url())
    expect(page.get_by_role("button", name="Try the simulated demo")).to_be_visible()
    assert "token" not in page.url

    table = make_table().rename(columns={"label": "<img src=x>"})
    stacked = make_table(samples=2).to_csv(index=False) + make_table(bands=30).to_csv(index=False)
    files = {"a &amp; b.csv": table.to_csv(index=False), "two.csv": stacked, "cut.hdr": "ENVI\nsamples = 4"}
    page.evaluate(DROP, list(files.items()))
    cards = page.locator(".card")
    expect(cards.filter(has_text="a &amp; b.csv")).to_contain_text("30 spectra; <img src=x>, sample")
    expect(page.locator(".card.fails")).to_contain_text("cut.hdr")
    page.locator(".card.asks").get_by_role("button", name="2").click()
    expect(cards.filter(has_text="two.csv")).to_contain_text("30 bands")
    assert (app.folder / "two.csv").read_bytes() == stacked.encode()
