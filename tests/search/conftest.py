import numpy as np
import pandas as pd
import pytest

from benchmarks.simulation import Task
from tests.search.inline import Search


@pytest.fixture
def toy(tmp_path_factory):
    """Makes a `Search`, from changes to the toy space."""
    return lambda changes=None, out=None: Search(tmp_path_factory.mktemp("search"), changes, out)


@pytest.fixture
def quick_timing(monkeypatch):
    monkeypatch.setattr("search.engine.tasks.TIMING_SECONDS", 0.05)


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """Generated curves, some of which diverge, with costs that differ fourfold."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("curves") / "deberta-generated.parquet"
    rows = []
    for dropout, epochs in rng.random((400, 2)):
        curve = (1 - abs(dropout - 0.3)) * np.linspace(0.5, 1, 27) + rng.normal(0, 0.01, 27)
        curve[rng.integers(27) :] *= np.nan if dropout > 0.9 else 1
        rows.append(
            {
                "hp_dropout": dropout,
                "hp_epochs": epochs,
                "valid": curve,
                "cost": (1 + 3 * epochs) * np.arange(1, 28),
            }
        )
    pd.DataFrame(rows).to_parquet(path)
    return Task(path)
