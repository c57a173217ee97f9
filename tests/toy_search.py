"""Small searches over the toy model, and ways to run and watch them."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from qa_models.data.generated import generate
from qa_models.data.questions import Questions
from qa_models.files.yaml_text import dump_yaml
from tests.isolation import loopback_only

MARKUP = '<img src=x onerror="window.hacked=1"></script> [a](http://example.com) **b**'
TOY = {
    "model": "toy_model.py:Toy",
    "word_vectors": "none",
    "word_dim": 4,
    "hidden_size": 4,
    "char_cnn": False,
    "epochs": 1,
    "batch_size": 8,
    "precision": "fp32",
    "optimizer": "adam",
    "learning_rate": {"low": 1e-3, "high": 1e-1, "log": True},
    "train": "train.json",
    "dev": "dev.json",
}


def write_space(folder, **changes):
    """A space with its model and data beside it. One epoch is 12 updates."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("toy_model.py"), folder)
    generate(96, 0).write_squad(folder / "train.json")
    marked = [q._replace(text=f"{q.text} {MARKUP}", context=f"{q.context} {MARKUP}") for q in generate(80, 1)]
    Questions(marked).write_squad(folder / "dev.json")
    settings = {key: value for key, value in (TOY | changes).items() if value is not None}
    (folder / "space.yaml").write_text(dump_yaml(settings))
    return folder / "space.yaml"


def start(*arguments, dead_end=False, **options):
    command = [*loopback_only(dead_end), sys.executable, "-m", "search", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def qasearch(*arguments, status=0, timeout=240, **options):
    process = start(*arguments, **options)
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def read_trace(path):
    lines = Path(path).read_text().split("\n")[:-1] if os.path.exists(path) else []
    return [json.loads(line) for line in lines]


def wait_for(condition, seconds=120, every=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(every)
    return result


def alive(processes):
    return [p for p in processes if p.is_running() and _status(p) != psutil.STATUS_ZOMBIE]


def _status(process):
    try:
        return process.status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE
