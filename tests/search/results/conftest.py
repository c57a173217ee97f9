"""A search with conditional settings, a failed trial and markup everywhere, and a browser to read it in."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.search.inline import Search
from tests.toy_search import MARKUP

FORMULA = "=1+1"


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    optimizer = {"adam": {"weight_decay": [0.1, 0.2]}, "adadelta": {"fault": ["none", "error"]}}
    settings = {"optimizer": optimizer, "label": [MARKUP, FORMULA], "learning_rate": 0.05}
    return Search(tmp_path_factory.mktemp("search"), settings).run(sampler="grid")


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
