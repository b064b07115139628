"""What a probe adds to each call, and how long it takes to start, beside bpftrace."""
import os
import re
import subprocess
import time

from harness import PTOP, run as run_command

CALLS = 100000
INTERVAL = ("{ $now = nsecs; if (@last[tid]) { @gaps = hist($now - @last[tid]); } "
            "@last[tid] = $now; }")


def cost_of_a_call(*command):
    """The least CPU time in nanoseconds, as the probed program reports it."""
    results = (run_command(*command) for _ in range(5))
    return min(float(re.search(r"cost ([\d.]+)", result.stdout + result.stderr)[1])
               for result in results)


def ms_until_running(*command):
    """From the tracer's start until its command has run under the probes."""
    times = []
    for _ in range(15):
        start = time.perf_counter()
        with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, text=True) as tracer:
            next(line for line in tracer.stdout if line.startswith("cost"))
            times.append(1000 * (time.perf_counter() - start))
            tracer.stdout.read()
    return min(times)


def run(bench):
    if os.geteuid() != 0:
        bench.note("probes need root")
        return
    if not bench.has("bpftrace"):
        return
    program = bench.compile("probed.c")
    place = f"{program}:tick"
    scripts = {
        "funccount": f"uprobe:{place} {{ @calls = count(); }}",
        "funcinterval": f"uprobe:{place} {INTERVAL}",
        "funclatency": f"uprobe:{place} {{ @start[tid] = nsecs; }} uretprobe:{place} /@start[tid]/ "
                       "{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }",
    }
    for command, script in scripts.items():
        def ours(calls):
            return PTOP, command, place, "--", program, "tick", calls

        def theirs(calls):
            return "bpftrace", "-e", script, "-c", f"{program} tick {calls}"
        bench.compare(f"{command}: CPU time of a probed call", cost_of_a_call(*ours(CALLS)),
                      "bpftrace", cost_of_a_call(*theirs(CALLS)), "ns", target=1)
        bench.compare(f"{command}: start", ms_until_running(*ours(1)),
                      "bpftrace", ms_until_running(*theirs(1)), "ms", target=1)
