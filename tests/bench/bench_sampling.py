"""What sampling costs its target, and how many samples survive a high rate and many threads."""
import os
import re
import statistics
import subprocess
import time

from harness import PTOP, ptop, wait_until
from harness import run as run_command

ROUNDS = 15
FIXED_WORK = """
import sys, time
start = time.process_time()
sum(i * i for i in range(10_000_000))
print("took", time.process_time() - start, file=sys.stderr)
"""


def target_seconds(profiler):
    """The target's own CPU time, which includes the kernel's work for each sample."""
    result = run_command(*profiler, "/usr/bin/python3", "-c", FIXED_WORK)
    return float(re.search(r"took ([\d.]+)", result.stderr).group(1))


def slowdown(bench):
    tools = {"ptop": (PTOP, "record")}
    if bench.has("perf"):
        tools["perf"] = ("perf", "record", "--call-graph", "dwarf")
    profilers = {(tool, rate): (*command, "-F", rate, "--")
                 for rate in (99, 999) for tool, command in tools.items()}
    ratios = {key: [] for key in profilers}
    for _ in range(ROUNDS):
        for key, profiler in profilers.items():
            ratios[key].append(target_seconds(profiler) / target_seconds(()))
    for rate in (99, 999):
        what = f"the target's CPU time at {rate} Hz, over its time alone"
        ours, *theirs = (statistics.median(ratios[tool, rate]) for tool in tools)
        if theirs:
            bench.compare(what, ours, "perf", theirs[0], "x")
        else:
            bench.report(what, ours, "x")


def high_rate(bench, program):
    errors = ptop("export", "-F", 20000, "--", program, "orphan", 3000).stderr
    kept, lost = map(int, re.search(r"(\d+) samples.* lost (\d+)", errors).groups())
    bench.report("20 kHz dwarf, samples kept", 100 * kept / (kept + lost), "%", at_least=99)


def many_threads(bench, program):
    with subprocess.Popen([program, "crowd", "2000"]) as target:
        try:
            wait_until(lambda: len(os.listdir(f"/proc/{target.pid}/task")) > 2000)
            start = time.perf_counter()
            ptop("export", "-p", target.pid, "--for", 0.1)
            bench.report("2,000 threads, attach and detach", time.perf_counter() - start - 0.1, "s")
        finally:
            target.kill()


def run(bench):
    program = bench.compile("workloads.c")
    slowdown(bench)
    high_rate(bench, program)
    many_threads(bench, program)
