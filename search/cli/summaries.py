"""What the commands print."""

import shlex
from typing import TYPE_CHECKING

from search.cli.console import say, show_table, table, trials_table
from search.results.sentences import next_commands, params_text, verdict_lines
from search.store.run_folder import REPORT
from search.strategy.plan import show_duration
from search.strategy.ranking import standings

if TYPE_CHECKING:
    from search.store.study import Study


def search(study: "Study", folder: str, most: int | None = None) -> None:
    from search.results.papers import papers_table
    from search.results.status import read_status

    status, folder = read_status(study), folder.rstrip("/")
    say(f"{status['space']} on {status['data']}: {status['state']} after {show_duration(status['elapsed'])}\n")
    ranked = standings(study.trials)
    show_table(trials_table(ranked[:most] + [trial for trial in study.trials if trial.role != "search"]))
    if most and len(ranked) > most:
        say(f"and {len(ranked) - most} more, in `qasearch status`")
    if papers := papers_table(study):
        say("")
        show_table(table(*papers[:2]))
        say(papers[2])
    say("")
    for trial in [trial for trial in study.trials if trial.state == "failed"][:5]:
        say(f"Trial {trial.number} failed: {trial.error}")
    if verdict := status["verdict"]:
        say("\n".join(verdict_lines(verdict)))
        say(f"\nThe report is {folder}/{REPORT}. Next:\n  " + "\n  ".join(next_commands(folder, verdict)))
        return
    if best := status["best"]:
        say(f"Best so far: trial {best['number']}  {params_text(best['params'])}")
    if status["error"]:
        say(f"It stopped because {status['error']}")
    if status["state"] != "running":
        say(f"Continue it with: qasearch resume {shlex.quote(folder)}")


def launched(job: str, folder: str, cluster: str) -> None:
    where = shlex.join([folder] if "://" in folder else [folder, "--cluster", cluster])
    say(f"The search is running as the Ray job {job}, and no longer needs this machine. Next:")
    say(f"  qasearch status {where}\n  qasearch report {where}\n  qasearch fetch {where} --out winner")
    if "://" not in cluster:
        say("  " + shlex.join(["ray", "exec", cluster, "-p", "6006", shlex.join(["tensorboard", "--logdir", folder])]))
        say("  " + shlex.join(["ray", "exec", cluster, f"ray job stop {job}"]))
