"""The next search's space is valid, keeps what was fixed, and runs."""

import random
import shlex
from dataclasses import replace

import pytest

import search
from qa_models.files.yaml_text import parse_yaml
from search.cli.main import app
from search.cli.summaries import show_search
from search.results.analysis import Effect
from search.results.next_space import next_space
from search.results.readings import Reading, is_ordered
from search.results.report import write_report
from search.space.documents import open_document
from search.space.points import Space, describe_space
from search.store.manifest import Manifest, Options
from tests.search.inline import Search, without_ray


def manifest_of(name, overrides):
    return Manifest("", describe_space(open_document(name, "space"), overrides), Options(), "", {}, {}, {})


def favouring(dimension, end):
    """As if only the first (0) or the last (-1) value had done well."""
    values = dimension.options or [dimension.low, dimension.high]
    reading = Reading(9, 0.0, values[end], {}, 2, 9.0, None, 0.0, 50.0)
    values = sorted(values) if is_ordered(dimension) else values
    effect = Effect(dimension, dict(enumerate(values)), end % len(values), clear={1.0: reading})
    return replace(effect, ruled_out=set(values) - {values[end]})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "overrides"), [("all", {"optimizer": "adam", "seed": 7}), ("verifier", {"seed": 7, "warmup": [0, 0.1]})]
)
def test_any_findings_give_a_valid_space_with_the_overrides(tmp_path, name, overrides, seed):
    manifest, rng = manifest_of(name, overrides), random.Random(seed)
    dimensions = Space(manifest.space).dimensions
    found = [favouring(d, rng.choice([0, -1])) for d in dimensions if d.options and rng.random() < 0.6]
    (tmp_path / "next.yaml").write_text(next_space(manifest, found).text)
    new = Space(describe_space(open_document(tmp_path / "next.yaml", "space"), {}))
    fixed = {key: value for key, value in overrides.items() if not isinstance(value, list)}
    assert all(fixed.items() <= point.settings.items() for point in [*new.samples, *new.starts.values()])


@pytest.mark.parametrize(
    ("key", "given", "end", "wanted"),
    [
        ("dropout", {"low": 0.5, "high": 0.9}, -1, {"low": 0.5, "high": 0.95}),
        ("dropout", {"low": 0.05, "high": 0.5}, 0, {"low": 0, "high": 0.5}),
        ("learning_rate", {"low": 1e-4, "high": 1e-2, "log": True}, -1, {"low": 1e-4, "high": 0.1, "log": True}),
        ("hidden_size", {"low": 8, "high": 40, "step": 8}, -1, {"low": 8, "high": 56, "step": 8}),
        ("hidden_size", [16, 32], -1, [32, 64]),
    ],
)
def test_widening_stays_within_a_settings_limits(key, given, end, wanted):
    manifest = manifest_of("demo", {key: given})
    (dimension,) = (d for d in Space(manifest.space).dimensions if d.key == key)
    assert parse_yaml(next_space(manifest, [favouring(dimension, end)]).text, "")[key] == wanted


def test_the_printed_command_runs_with_the_originals_gone_and_edits_are_kept(tmp_path, capsys):
    first = Search(tmp_path / "project", {"optimizer": ["adam", "adadelta"]}, out=tmp_path / "my run")
    study = first.run(trials=12, sampler="random", set={"hidden_size": 6}, metric="exact").study
    for trial in study.trials:  # The toy learns too little for any setting to matter.
        if trial.params and trial.results:
            score = 30 * (
                trial.params["optimizer"] == study.trials[first.status["verdict"]["winner"]].params["optimizer"]
            )
            trial.results = [replace(result, rung_score=score + trial.number % 2) for result in trial.results]
    file = first.path / "next-after-12.yaml"
    file.unlink(missing_ok=True)
    assert "The space file" in write_report(study).read_text()
    file.write_text(edited := file.read_text() + "clip_norm: 3\n")
    write_report(study)
    assert file.read_text() == edited

    (tmp_path / "project").rename(tmp_path / "gone")
    show_search(study.folder, str(first.path))
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "qasearch run" in line)
    with without_ray():
        app([*shlex.split(line)[1:], "--trials", "2"], standalone_mode=False)
    status = search.status(tmp_path / "my run-next")
    assert (status["state"], status["metric"], list(status["best"]["params"])) == (
        "finished",
        "exact",
        ["learning_rate"],
    )
    recipe = parse_yaml((tmp_path / "my run-next/best/recipe.yaml").read_text(), "")
    assert (recipe["hidden_size"], recipe["word_dim"], recipe["clip_norm"]) == (6, 4, 3)
