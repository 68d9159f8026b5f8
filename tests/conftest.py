"""Makes the helpers in this folder importable from the tests in every folder below it."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
sys.path.append(str(Path(__file__).parents[1]))  # for `benchmarks`, which is not installed
pytest.register_assert_rewrite("torch_twin")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="also run the long tests marked soak")


def pytest_configure(config):
    config.addinivalue_line("markers", "soak: a long test, which runs only with --soak")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--soak"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("soak")])
        items[:] = [item for item in items if not item.get_closest_marker("soak")]
