"""Our figures beside those that a list of recipes was published with."""

from collections.abc import Sequence
from typing import NamedTuple

from qa_models.files.yaml_text import parse_yaml
from search.store.manifest import Manifest
from search.strategy.trials import Trial

COLUMNS = ("exact", "f1", "avna", "no_answer_precision", "no_answer_recall")


class PapersTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    caveat: str


def papers_table(manifest: Manifest, trials: Sequence[Trial]) -> PapersTable | None:
    """None unless the space is a list of recipes with published figures."""
    published = manifest.space.paper
    if not published:
        return None
    rows = []
    for trial in trials:
        if trial.role == "search":
            theirs = published[trial.params["recipe"]] or {}
            ours = {name: f"{value:.1f}" for name, value in trial.metrics.items()}
            # Version 1 has only the plain names, and there they are untuned.
            ours |= {name: ours[f"untuned_{name}"] for name in COLUMNS if f"untuned_{name}" in ours}
            pairs = [
                ours.get(name, trial.state) + (f" ({theirs[name]:.1f})" if name in theirs else "") for name in COLUMNS
            ]
            rows.append([trial.params["recipe"], *pairs, ours.get("span_f1", ""), theirs.get("note", "")])
    caveat = "Dev scores at the untuned threshold, with the paper's figure in brackets."
    if not manifest.official:
        caveat += f" The data ({manifest.data}) is not the papers', so this is no reproduction of them."
    if parse_yaml(manifest.space.overrides, "--set"):
        caveat += " Some settings were changed from the papers'."
    return PapersTable(["recipe", *COLUMNS, "span_f1", "the paper's figure is"], rows, caveat)
