"""`qasearch run auto` beside one expert fine-tuning, and beside Ray Tune over `Trainer`.

    python -m benchmarks.auto --out DIR [--sides expert auto tune auto-third] [--sets ...] [--seeds 0 1]

Every side has the same checkpoint, the same splits, one thread and an empty cache. Each result is kept in DIR,
with its folder, so the work can be spread over several commands, one for each core.
The tables show whatever is there.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks.shared_data import data_path
from qa_models.data.groups import split
from qa_models.data.reading import read_file
from qa_models.files.atomic import write_json
from qa_models.files.yaml_text import dump_yaml

CHECKPOINT = "deepset/tinyroberta-squad2"
SETS = ("policy", "covid", "squad")
SIDES = ("expert", "auto", "tune", "auto-third")
FINE_TUNINGS = 4  # the budget of `auto`
EXPERT = {"epochs": 1, "learning_rate": 5e-5}
SQUAD_SIZES = {"train": 500, "dev": 200, "test": 400}


def data_files(name, out):
    """The SQuAD set is cut from articles that the checkpoint was not trained on, so tuning has little to gain there."""
    if name != "squad":
        return {part: data_path(f"domains/{name}.{part}.json") for part in ("train", "dev", "test")}
    files = {part: out / f"squad.{part}.json" for part in SQUAD_SIZES}
    if not files["test"].exists():
        parts = split(read_file(data_path("squad/dev.json")).questions, [0.45, 0.2, 0.35], "squad/dev.json", 0)
        for (part, size), questions in zip(SQUAD_SIZES.items(), parts, strict=True):
            questions.sample(size).write_squad(files[part])
    return files


def run_module(module, *arguments):
    """What it prints, and the CPU seconds that it takes, which on one thread other programs do not inflate."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"QASEARCH_CACHE": cache, "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        printed = subprocess.check_output(
            [sys.executable, "-m", module, *map(str, arguments)], env=environment, text=True
        )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return printed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def flags(files):
    return [f"--{part}={path}" for part, path in files.items()]


def expert(files, seed, checkpoint, scratch):
    recipe = scratch / "recipe.yaml"
    recipe.write_text(dump_yaml({"model": "transformer", "encoder": checkpoint, "seed": seed} | EXPERT))
    printed, seconds = run_module("search", "train", recipe, *flags(files), "--threads=1", f"--out={scratch}/out")
    return {"f1": json.loads(printed)["test_f1"], "seconds": seconds}


def auto(budget, files, seed, checkpoint, scratch):
    """Its time is on the clock, so it needs a core to itself."""
    options = [f"--budget={budget:.0f}s", "--workers=1", "--threads=1", f"--seed={seed}", f"--set=seed={seed}"]
    printed, _ = run_module(
        "search", "run", "auto", *flags(files), *options, f"--set=encoder={checkpoint}", f"--out={scratch}/out"
    )
    print(printed, file=sys.stderr)
    verdict = json.loads((scratch / "out/verdict.json").read_text())
    # It is not among the alternatives if it is the winner itself.
    untouched = next((free["test"] for free in verdict["alternatives"] if free["checkpoint"]), verdict["test"]["f1"])
    return {
        "f1": verdict["test"]["f1"],
        "seconds": verdict["elapsed"],
        "untouched": untouched,
        "winner": verdict["params"],
    }


def measure(side, name, seed, checkpoint, out):
    files = data_files(name, out)
    folder = out / f"{side}.{name}.{seed}"
    shutil.rmtree(folder, ignore_errors=True)  # of a run that was cut short
    folder.mkdir(parents=True)
    rest = files, seed, checkpoint, folder
    if side == "expert":
        return expert(*rest)
    if side == "tune":
        printed, _ = run_module("benchmarks.auto_peer", checkpoint, seed, folder, *files.values())
        return json.loads(printed.splitlines()[-1])
    earlier, times = ("expert", FINE_TUNINGS) if side == "auto" else ("tune", 1 / 3)
    return auto(times * fmean(result["seconds"] for result in results(out, earlier, name)), *rest)


def results(out, side, name):
    return [json.loads(file.read_text()) for file in sorted(out.glob(f"{side}.{name}.*.json"))]


def cell(found):
    seeds = f" ({', '.join(format(result['f1'], '.1f') for result in found)})" if len(found) > 1 else ""
    return f"{fmean(result['f1'] for result in found):.1f}{seeds} in {fmean(r['seconds'] for r in found):.0f} s"


def print_tables(out):
    print(f"| Data | Untouched | One expert fine-tuning | `auto`, {FINE_TUNINGS} times as long |\n|---|---|---|---|")
    for name in SETS:
        if ours := results(out, "auto", name):
            print(f"| {name} | {ours[0]['untouched']:.1f} | {cell(results(out, 'expert', name))} | {cell(ours)} |")
    print("\n| Data | Tune over `Trainer` | `auto`, a third as long |\n|---|---|---|")
    for name in SETS:
        if ours := results(out, "auto-third", name):
            print(f"| {name} | {cell(results(out, 'tune', name))} | {cell(ours)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--sides", nargs="*", choices=SIDES, default=SIDES)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--checkpoint", default=CHECKPOINT)
    options = parser.parse_args()
    for side in options.sides:
        for name in options.sets:
            for seed in options.seeds:
                file = options.out / f"{side}.{name}.{seed}.json"
                if not file.exists():
                    write_json(file, measure(side, name, seed, options.checkpoint, options.out))
    print_tables(options.out)


if __name__ == "__main__":
    main()
