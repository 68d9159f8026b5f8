import base64
import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import gdeep

pytest.importorskip("matplotlib")

from gdeep.report import save_report

CLASSES = ["<script>window.ran = 1</script>", '"><img src=x onerror="window.ran = 1">', "$a_$ & 猫"]
# Each picture's three pixels are the model's logits, in tens.
PIXELS = np.array([[90, 0, 0], [0, 90, 0], [0, 0, 90], [20, 0, 0], [0, 50, 0]], np.uint8)
TRUE = [0, 1, 2, 1, 2]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    model = gdeep.Sequential([gdeep.Rescale(0.1), gdeep.Flatten(), gdeep.Softmax()], (1, 3, 1))
    model.metadata["schema"] = {"label": "</p><b>kind", "classes": CLASSES}
    model.metadata["provenance"] = {"data": {"fingerprint": "<i>f00d"}}
    history = [{"epoch": n, "loss": 1 / n, "val_loss": 2 / n, "accuracy": 0.5} for n in (1, 2)]
    path = tmp_path_factory.mktemp("report") / "report.html"
    data = gdeep.Dataset(PIXELS.reshape(5, 1, 3, 1), TRUE)
    save_report(model, data, path, history=history, title="</title><u>Pets")
    return path


def test_the_worst_mistakes_come_first_as_pictures(page):
    files = re.findall(r'src="data:image/png;base64,(.*?)"', page.read_text("utf-8"))
    pictures = [np.asarray(Image.open(io.BytesIO(base64.b64decode(file)))) for file in files]
    np.testing.assert_array_equal(pictures, PIXELS[[4, 3], None])


def test_a_browser_shows_the_numbers_and_names_as_text(page):
    browser_api = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None) or pytest.skip("no Chromium")
    with browser_api.sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=program).new_page(offline=True)
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(page.as_uri())

        def texts(selector):
            return tab.locator(selector).all_inner_texts()

        assert tab.title() == "</title><u>Pets"
        assert texts("#confusion tbody th") == texts("#classes tbody th") == CLASSES
        assert "".join(texts("#confusion td")) == "100110011"
        assert texts("#classes td")[4:8] == ["0.5000", "0.5000", "0.5000", "2"]
        assert texts("#scores div")[1].split() == ["accuracy", "0.6000"]
        assert texts("figcaption")[0].splitlines() == [
            f"true {CLASSES[2]}",
            f"predicted {CLASSES[1]}",
            "confidence 98.7%",
            "row 4",
        ]
        assert texts("#provenance td") == ["<i>f00d"]
        assert tab.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
        assert tab.evaluate("window.ran") is None
        assert (requests, complaints) == ([page.as_uri()], [])


def test_a_regression_lists_its_largest_errors(tmp_path):
    model = gdeep.Sequential([gdeep.Rescale(2)], 1)
    save_report(model, gdeep.Dataset([[1], [2], [3]], [2.5, 14, 6]), tmp_path / "report.html")
    rows = re.findall(
        r">row (\d)</th><td>(.*?)</td><td>(.*?)<", (tmp_path / "report.html").read_text()
    )
    assert rows == [("1", "14", "4"), ("0", "2.5", "2"), ("2", "6", "6")]
