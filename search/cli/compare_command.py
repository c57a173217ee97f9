"""The command that compares two searches, models or prediction files."""

from typing import Annotated

from typer import Argument, Option, Typer

from search.api import comparing
from search.cli.options import Columns, Device, Json, NoAnswer, examples, print_json

commands = Typer()


@commands.command(
    epilog=examples("compare test.json runs/mine deepset/roberta-base-squad2", "compare test.json a.csv b.csv --json")
)
def compare(
    gold: Annotated[str, Argument(help="Labelled questions.")],
    a: Annotated[str, Argument(help="A search, a model, a Hub checkpoint or a file of predictions.")],
    b: Annotated[str, Argument(help="Another.")],
    columns: Columns = None,
    no_answer: NoAnswer = None,
    metric: Annotated[str, Option(metavar="NAME", help="f1, exact or file.py:function.")] = "f1",
    device: Device = None,
    trust_code: Annotated[bool, Option("--trust-code", help="Run the code of a model of your own.")] = False,
    as_json: Json = False,
) -> None:
    """Say whether A is better than B, and how sure that is."""
    found = comparing.compare(
        gold, a, b, columns=columns, no_answer=no_answer, metric=metric, device=device, trust_code=trust_code
    )
    if as_json:
        print_json(found)
    else:
        from search.cli.console import say
        from search.results.sentences import comparison_lines

        say("\n".join(comparison_lines(found, a, b)))
