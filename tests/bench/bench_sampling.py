"""What sampling costs its target, and how many samples survive a high rate and many threads."""
import os
import re
import subprocess
import time

from harness import PTOP, ptop, wait_until
from harness import run as run_command

FIXED_WORK = """
import sys, time
start = time.process_time()
sum(i * i for i in range(15_000_000))
print("took", time.process_time() - start, file=sys.stderr)
"""


def target_seconds(*profiler):
    """The target's own CPU time, which includes the kernel's work for each sample."""
    results = (run_command(*profiler, "/usr/bin/python3", "-c", FIXED_WORK) for _ in range(5))
    return min(float(re.search(r"took ([\d.]+)", result.stderr).group(1)) for result in results)


def slowdown(bench):
    bench.report("target alone, CPU time", target_seconds(), "s")
    for rate in (99, 999):
        what = f"target sampled at {rate} Hz, CPU time"
        ours = target_seconds(PTOP, "record", "-F", rate, "--")
        if bench.has("perf"):
            theirs = target_seconds("perf", "record", "-F", rate, "--call-graph", "dwarf", "--")
            bench.compare(what, ours, "perf", theirs, "s")
        else:
            bench.report(what, ours, "s")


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
