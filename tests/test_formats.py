"""What each released format version wrote must open, whole, in every later release.

The folders under formats/ are never regenerated. A new version adds a folder, and a migration.
"""

import json
import shutil
from pathlib import Path

import pytest

import search
from qa_models.errors import InputError
from tests.search.inline import without_ray

VERSIONS = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name)
def saved(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "saved"))


def test_saved_models_predict_what_they_did(saved):
    for name, expected in json.loads((saved / "predictions.json").read_text()).items():
        found = search.predict(saved / name, saved / "run/data/test.json")[: len(expected)]
        assert [[p.text, p.best_span] for p in found] == [row[:2] for row in expected]
        assert [p.no_answer_probability for p in found] == pytest.approx([row[2] for row in expected], abs=1e-4)


def test_an_interrupted_run_is_read_reported_and_finished(saved):
    before = search.status(saved / "run")
    assert [trial["state"] for trial in before["trials"]] == ["paused", "paused", "completed"]
    assert "Errors" in search.report(saved / "run").read_text()
    with without_ray():
        trials = search.resume(saved / "run", trials=4)["trials"]
    assert [trial["state"] for trial in trials].count("completed") == 2 and len(trials) == 4
    for earlier, trial in zip(before["trials"], trials, strict=False):
        assert trial["rungs"][: len(earlier["rungs"])] == earlier["rungs"]


def test_a_later_format_is_refused(saved):
    for file, opening in (("run/search.json", search.status), ("transformer/qasearch.json", search.predict)):
        (saved / file).write_text(json.dumps(json.loads((saved / file).read_text()) | {"format": 999}))
        arguments = {"question": "a", "context": "b"} if opening is search.predict else {}
        with pytest.raises(InputError, match="later qasearch"):
            opening((saved / file).parent, **arguments)
