"""Our figures beside those that a list of recipes was published with."""

from search.store.study import Study

COLUMNS = ("exact", "f1", "avna", "no_answer_precision", "no_answer_recall")


def papers_table(study: Study) -> tuple[list[str], list[list[str]], str] | None:
    """The header, the rows and a caveat; None unless the space is a list with published figures."""
    manifest = study.folder.manifest
    published = manifest.space["paper"]
    if not published:
        return None
    rows = []
    for trial in study.trials:
        if trial.role == "search":
            theirs = published[trial.params["recipe"]] or {}
            ours = {name: f"{value:.1f}" for name, value in trial.metrics.items()}
            pairs = [
                ours.get(name, trial.state) + (f" ({theirs[name]:.1f})" if name in theirs else "") for name in COLUMNS
            ]
            rows.append([trial.params["recipe"], *pairs, ours.get("span_f1", ""), theirs.get("note", "")])
    caveat = "Dev scores at the untuned threshold, with the paper's figure in brackets."
    if not manifest.official:
        caveat += f" The data ({manifest.data}) is not the papers', so this is no reproduction of them."
    if manifest.space["overrides"].strip() != "{}":
        caveat += " Some settings were changed from the papers'."
    return ["recipe", *COLUMNS, "span_f1", "the paper's figure is"], rows, caveat
