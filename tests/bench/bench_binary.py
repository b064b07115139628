"""What it takes to have ptop on a machine and to start it, beside perf."""
import shutil
import statistics
import time
from pathlib import Path

from harness import PTOP, run as execute

STARTS = 50


def libraries(program):
    lines = execute("ldd", program, status=None).stdout.splitlines()
    return [Path(word) for line in lines for word in line.split() if word.startswith("/")]


def stripped_megabytes(program):
    execute("strip", "-o", "stripped", program)
    return Path("stripped").stat().st_size / 1e6


def library_megabytes(program):
    return sum(library.stat().st_size for library in libraries(program)) / 1e6


def start_milliseconds(program):
    def once():
        start = time.perf_counter()
        execute(program, "--version")
        return 1000 * (time.perf_counter() - start)
    return statistics.median(once() for _ in range(STARTS))


def run(bench):
    perf = shutil.which("perf") if bench.has("perf") else None
    for what, measure, unit in (("the stripped binary", stripped_megabytes, "MB"),
                                ("libraries loaded at the start", lambda p: len(libraries(p)), ""),
                                ("their size", library_megabytes, "MB"),
                                ("start and print the version", start_milliseconds, "ms")):
        if perf:
            bench.compare(what, measure(PTOP), "perf", measure(perf), unit)
        else:
            bench.report(what, measure(PTOP), unit)
