"""The dashboard beside perf top, on the same running programs."""
import statistics
import subprocess
import sys

from harness import PTOP
from timed_terminal import TimedTerminal

ROUNDS = 3
SECONDS = 10
FIGURES = (("time to first rows", "s", 5), ("own CPU", "%", 4), ("memory", "MB", 1))
PYTHON_WORK = """
import json, re
while True:
    text = json.dumps([{"n": n, "square": str(n * n)} for n in range(2000)], indent=1)
    sorted(re.findall(r"\\d+", text), key=lambda digits: digits[::-1])
"""


def watch(target, function, *command):
    """Seconds until the function shows, percent of a CPU after that, and peak megabytes."""
    with TimedTerminal(*command, "-p", target.pid, "-F", 4000, "--call-graph", "dwarf") as screen:
        first_rows = screen.wait_for(function)
        screen.drain(2)
        before = screen.cpu_seconds()
        screen.drain(SECONDS)
        return first_rows, 100 * (screen.cpu_seconds() - before) / SECONDS, screen.peak_megabytes()


def run(bench):
    if not bench.has("perf"):
        return
    split = bench.compile("split.c", "-fomit-frame-pointer")
    for name, function, command in (("python3", "_PyEval_", [sys.executable, "-c", PYTHON_WORK]),
                                    ("split", "sixty", [split, "120"])):
        with subprocess.Popen(command) as target:
            try:
                rounds = [(watch(target, function, PTOP), watch(target, function, "perf", "top"))
                          for _ in range(ROUNDS)]
            finally:
                target.kill()
        ours, theirs = (map(statistics.median, zip(*tool)) for tool in zip(*rounds))
        for (what, unit, wanted), our, their in zip(FIGURES, ours, theirs):
            bench.compare(f"{name}, dwarf, 4 kHz: {what}", our, "perf top", their, unit, wanted)
