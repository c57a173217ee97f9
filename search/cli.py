"""The command line: a thin layer over `search.api`."""

import json
import signal
import sys
from typing import Annotated, Any

import typer
from typer import Argument, Option

from qa_models.errors import Diverged, InputError
from search import api
from search.errors import SearchFailed

app = typer.Typer(
    help="Find the best extractive question-answering model for your data and your compute.",
    epilog="Try it: qasearch run demo --out runs/demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  qasearch {line}" for line in lines)


Folder = Annotated[str, Argument(metavar="DIR", help="The search's folder, or s3://...")]
Train = Annotated[str | None, Option(metavar="FILE", help="Labelled questions; split three ways if alone.")]
Dev = Annotated[str | None, Option(metavar="FILE", help="Questions that choose the settings and the threshold.")]
Test = Annotated[str | None, Option(metavar="FILE", help="Questions for the headline score. Default: half of dev.")]
Dataset = Annotated[str | None, Option(metavar="NAME", help="A Hub data set. Default: rajpurkar/squad_v2.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated.")]
Trials = Annotated[int | None, Option(metavar="N", help="How many configurations to try in all.")]
Budget = Annotated[str | None, Option(metavar="TIME", help="Time on the clock for the whole search, such as 2h.")]
Cluster = Annotated[str | None, Option(metavar="WHERE", help="A cluster's YAML file, or a Ray address.")]
Workers = Annotated[int | None, Option(metavar="N", help="Most trials at once. Default: all that fit.")]
Threads = Annotated[int | None, Option(metavar="N", help="CPU threads for each training.")]
Gpus = Annotated[float | None, Option(metavar="SHARE", help="Of a GPU; 0 uses CPUs. Default: by measured memory.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N. Default: a GPU if there is one.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


@app.command(
    epilog=_examples(
        "run bidaf-char --out runs/char --budget 8h",
        "run transformer --train questions.csv --out runs/mine --set encoder=FacebookAI/roberta-base",
        "run verifier --cluster cluster.yaml --out s3://BUCKET/verifier --budget 12h",
    )
)
def run(
    space: Annotated[str, Argument(help="A built-in name or a YAML file.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder, or s3://...")],
    train: Train = None,
    dev: Dev = None,
    test: Test = None,
    dataset: Dataset = None,
    trials: Trials = None,
    budget: Budget = None,
    set: Set = None,
    sampler: Annotated[str, Option(metavar="NAME", help="tpe, random or grid.")] = "tpe",
    seed: Annotated[int, Option(metavar="N", help="Seeds the sampler.")] = 0,
    seeds: Annotated[int | None, Option(metavar="N", help="For each of the best two. Default: by budget.")] = None,
    warm_start: Annotated[str | None, Option(metavar="DIR", help="An earlier search to learn from.")] = None,
    cluster: Cluster = None,
    workers: Workers = None,
    threads: Threads = None,
    gpus_per_trial: Gpus = None,
    checkpoint_every: Annotated[str, Option(metavar="TIME", help="The most work a crash may lose.")] = "5m",
) -> None:
    """Search a space of settings, and hand back the best model."""
    _show_outcome(api.run(**locals()), out, cluster)


@app.command(epilog=_examples("resume runs/char", "resume runs/char --trials 60"))
def resume(
    folder: Folder,
    trials: Trials = None,
    budget: Budget = None,
    cluster: Cluster = None,
    workers: Workers = None,
    gpus_per_trial: Gpus = None,
) -> None:
    """Continue a search, or extend a finished one."""
    _show_outcome(api.resume(**locals()), folder, cluster)


def _show_outcome(outcome: dict[str, Any], folder: str, cluster: str | None) -> None:
    from search import printing

    if "job" in outcome:
        printing.launched(outcome["job"], folder, str(cluster))
    else:
        printing.search(api.read_study(folder), folder, most=20)


@app.command(epilog=_examples("status runs/char", "status s3://BUCKET/verifier --json"))
def status(folder: Folder, as_json: Json = False, cluster: Cluster = None) -> None:
    """Show a search's trials and its best so far."""
    if as_json:
        _print_json(api.status(folder, cluster=cluster))
    else:
        from search import printing

        printing.search(api.read_study(folder, cluster), folder)


@app.command(epilog=_examples("report runs/char", "report s3://BUCKET/verifier --out verifier.html"))
def report(
    folder: Folder,
    out: Annotated[str | None, Option(metavar="FILE", help="Where to put a copy.")] = None,
    cluster: Cluster = None,
) -> None:
    """Write DIR/report.html and DIR/trials.csv."""
    print(api.report(**locals()))


@app.command(epilog=_examples("fetch s3://BUCKET/verifier --out winner"))
def fetch(
    folder: Folder,
    out: Annotated[str, Option(metavar="DIR", help="A new local folder.")],
    cluster: Cluster = None,
) -> None:
    """Copy a search's winner to this machine."""
    print(api.fetch(**locals()))


@app.command(
    epilog=_examples("train bert --out runs/bert --set batch_size=32", "train recipe.yaml --train q.csv --out m")
)
def train(
    recipe: Annotated[str, Argument(help="A built-in name or a YAML file.")],
    out: Annotated[str, Option(metavar="DIR", help="A new folder, or an interrupted training's.")],
    train: Train = None,
    dev: Dev = None,
    test: Test = None,
    dataset: Dataset = None,
    set: Set = None,
    device: Device = None,
    threads: Threads = None,
) -> None:
    """Train one recipe, and print its dev scores."""
    _print_json(api.train(**locals()))


@app.command(
    epilog=_examples(
        "predict runs/char/best/model questions.csv --out predictions.json",
        'predict deepset/roberta-base-squad2 --question "Who wrote it?" --context "Ada wrote it."',
    )
)
def predict(
    model: Annotated[str, Argument(help="A model's or a search's folder, or a Hub checkpoint.")],
    file: Annotated[str | None, Argument(help="Questions with their contexts; labels are not needed.")] = None,
    out: Annotated[str | None, Option(metavar="FILE", help=".json: official format; .jsonl, .csv: rows.")] = None,
    question: Annotated[str | None, Option(metavar="TEXT", help="One question, in place of a file.")] = None,
    context: Annotated[str | None, Option(metavar="TEXT", help="Its context.")] = None,
    threshold: Annotated[float | None, Option(metavar="P", help="Abstain above it; 1 always answers.")] = None,
    device: Device = None,
    precision: Annotated[str, Option(metavar="NAME", help="fp32, bf16 or fp16.")] = "fp32",
    trust_code: Annotated[bool, Option("--trust-code", help="Run the code of a model of your own.")] = False,
) -> None:
    """Answer questions."""
    predictions = api.predict(**locals())
    if out:
        answered = sum(map(bool, predictions))
        print(f"{out}: {len(predictions):,} questions, of which {answered:,} were given an answer")
        if not answered:
            print("The model abstained on all of them. --threshold 1 makes it give its best span.")
    else:
        _print_json({p.id: p.text for p in predictions} if file else vars(predictions[0]))


@app.command(epilog=_examples("evaluate dev.json predictions.json --no-answer-probs predictions.na_probs.json"))
def evaluate(
    gold: Annotated[str, Argument(help="Labelled questions.")],
    predictions: Annotated[str, Argument(help="The official format, or .jsonl rows.")],
    no_answer_probs: Annotated[str | None, Option(metavar="FILE", help="Adds the best-threshold scores.")] = None,
) -> None:
    """Score predictions, and print the scores as JSON."""
    _print_json(api.evaluate(**locals()))


@app.command(epilog=_examples("check questions.csv --write clean.json"))
def check(
    file: Annotated[str, Argument(help="Labelled questions.")],
    write: Annotated[str | None, Option(metavar="FILE", help="Save them as clean SQuAD 2.0 JSON.")] = None,
    as_json: Json = False,
) -> None:
    """Read a data file and say what is in it."""
    from search import printing

    (_print_json if as_json else printing.data)(api.check(file, write=write))


@app.command("list", epilog=_examples("list"))
def list_built_in() -> None:
    """Show the built-in spaces and recipes."""
    for kind, entries in api.list_built_in().items():
        print(f"{kind.capitalize()}, for `qasearch {'run' if kind == 'spaces' else 'train'}`:")
        print("".join(f"  {name:<21}{description}\n" for name, description in entries.items()))


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def main() -> None:
    from search.terminal import errors, say

    for number in (signal.SIGINT, signal.SIGTERM):  # A shell starts its background jobs with SIGINT ignored.
        signal.signal(number, signal.default_int_handler)
    try:
        app()  # Typer turns an interrupt into status 130.
    except (InputError, SearchFailed, Diverged, OSError) as error:
        say(f"qasearch: {error}", errors)
        sys.exit(2 if isinstance(error, InputError) else 1)
