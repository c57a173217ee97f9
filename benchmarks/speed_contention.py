"""The default number of threads beside one thread: on an idle machine, beside busy processes, and under a CPU quota.

    python -m benchmarks.speed contention

The quota is simulated, so that no privilege is needed: the process is shown a control group that grants one core,
and is stopped for the rest of each 100 ms in which it has used that up, as the kernel would do.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.shared_data import TINY_BERT, squad
from qa_models.hardware.cores import usable_cores

TARGET = 1.5
PERIOD = 0.1
QUESTIONS = 1000
BIDAF = {"model": "recurrent", "word_vectors": "none", "batch_size": 16, "epochs": 0.3, "max_dev_questions": 50}
BERT = {"model": "transformer", "encoder": TINY_BERT, "epochs": 1, "max_dev_questions": 50}

COMMAND = "from search.cli.main import main; main()"
LOAD = """import json, sys, qa_models
qa_models.load(sys.argv[1])(*json.load(open(sys.argv[2])))"""
TORCH_FIRST = "import torch; torch.ones(999, 999).sum()\n"
SHOW_QUOTA = """from pathlib import Path
from qa_models.hardware import cores
cores.CGROUPS, cores.MEMBERSHIP = Path({folder!r}), Path({folder!r}, "membership")
"""


def write_inputs(folder):
    """Returns each piece of work: its name, what runs before qa_models is imported, its program and its arguments."""
    import search
    from qa_models.files.yaml_text import dump_yaml

    splits = squad()
    dev = splits.dev.sample(QUESTIONS)
    splits.train.sample(QUESTIONS).write_squad(folder / "train.json")
    dev.write_squad(folder / "dev.json")
    (folder / "asked.json").write_text(json.dumps([[q.text for q in dev], [q.context for q in dev]]))
    (folder / "membership").write_text("0::/\n")
    (folder / "cpu.max").write_text("100000 100000\n")
    work = []
    for label, name, recipe in (("BiDAF", "bidaf", BIDAF), ("2-layer BERT", "bert", BERT)):
        (folder / f"{name}.yaml").write_text(dump_yaml(recipe))
        search.train(folder / f"{name}.yaml", folder / name, train=folder / "train.json", dev=folder / "dev.json")
        work += [
            (f"`train`, {label}", "", COMMAND, f"train {name}.yaml --train train.json --dev dev.json --out {{out}}"),
            (f"`predict`, {label}", "", COMMAND, f"predict {name} dev.json --out {{out}}.json"),
        ]
    return [*work, ("`load()` after `import torch`, BiDAF", TORCH_FIRST, LOAD, "bidaf asked.json")]


def throttle(process):
    """Hold it to one core's worth of each period until it ends."""
    began = time.monotonic()
    allowed, period_end = PERIOD, began + PERIOD
    while process.poll() is None:
        time.sleep(0.005)
        with suppress(psutil.Error):
            used = sum(process.cpu_times()[:2])
            if used >= allowed:
                process.suspend()
                time.sleep(max(period_end - time.monotonic(), 0))
                process.resume()
            if time.monotonic() >= period_end:
                allowed, period_end = min(used, allowed) + PERIOD, time.monotonic() + PERIOD


def seconds(work, folder, condition, one_thread):
    _, first, program, arguments = work
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {"PYTHONPATH": str(Path(__file__).parents[1])} | ({"OMP_NUM_THREADS": "1"} if one_thread else {})
    quota = SHOW_QUOTA.format(folder=str(folder)) if condition == "quota" else ""
    with ExitStack() as stack:
        for _ in range(max(usable_cores() // 2, 1) if condition == "busy" else 0):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()), "out")
        command = [sys.executable, "-c", first + quota + program, *arguments.format(out=out).split()]
        output, began = stack.enter_context(tempfile.TemporaryFile()), time.perf_counter()
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        if condition == "quota":
            throttle(process)
        status, took = process.wait(), time.perf_counter() - began
        output.seek(0)
        assert status == 0, output.read().decode()
    return took


def print_table():
    print(f"\n| Default threads / one thread | Idle | Half the cores busy | A quota of one core |\n{'|---' * 4}|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["QASEARCH_CACHE"] = f"{scratch}/cache"
        for work in write_inputs(Path(scratch)):
            cells = []
            for condition in ("idle", "busy", "quota"):
                default, one = (seconds(work, Path(scratch), condition, one_thread) for one_thread in (False, True))
                verdict = ": **missed**" if default / one > TARGET else ""
                cells.append(f"{default:.1f} s / {one:.1f} s = {default / one:.2f}x{verdict}")
            print(f"| {work[0]} | {' | '.join(cells)} |", flush=True)
