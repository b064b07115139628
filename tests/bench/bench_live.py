"""The dashboard beside perf top, on the same running program."""
import subprocess

from harness import PTOP
from timed_terminal import TimedTerminal

SECONDS = 10


def watch(target, *command):
    """Seconds to the first rows, percent of a CPU after that, and peak megabytes."""
    with TimedTerminal(*command, "-p", target.pid, "-F", 4000, "--call-graph", "dwarf") as screen:
        first_rows = screen.wait_for("sixty")
        screen.drain(2)
        before = screen.cpu_seconds()
        screen.drain(SECONDS)
        return first_rows, 100 * (screen.cpu_seconds() - before) / SECONDS, screen.peak_megabytes()


def run(bench):
    if not bench.has("perf"):
        return
    with subprocess.Popen([bench.compile("split.c", "-fomit-frame-pointer"), "120"]) as target:
        try:
            ours, theirs = watch(target, PTOP), watch(target, "perf", "top")
        finally:
            target.kill()
    figures = (("time to first rows", "s", 5), ("own CPU at 4 kHz, dwarf", "%", 4),
               ("memory", "MB", 1))
    for (what, unit, wanted), our, their in zip(figures, ours, theirs):
        bench.compare(what, our, "perf top", their, unit, target=wanted)
