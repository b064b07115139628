"""Reads what `ptop trace` and the function commands print."""
import os
import re
from collections import namedtuple
from pathlib import Path

Call = namedtuple("Call", "ms thread tid name arguments result stack")

CALL = re.compile(r" *[\d.]+ \( *([\d.]*)(?: ms)?\): (.*?)/(\d+) (\w+)\((.*)\) = (.*)")


def calls(text):
    """The calls whose entry was seen. `ms` is None for one that did not return."""
    found = []
    for line in text.splitlines():
        if match := CALL.fullmatch(line):
            ms, thread, tid, *rest = match.groups()
            found.append(Call(float(ms) if ms else None, thread, int(tid), *rest, []))
        elif line.startswith(" " * 39) and found:
            found[-1].stack.append(line.split()[0])
    return found


def histogram(text):
    """The count of each row that is not empty, by its lower bound."""
    rows = re.findall(r"^ *(\d+) -> \d+ +: ([1-9]\d*) +\|[* ]+\|$", text, re.M)
    return {int(low): int(count) for low, count in rows}


def total(text):
    return sum(histogram(text).values())


def counts(text):
    return {name: int(count) for name, count in re.findall(r"^(\S+) +(\d+)$", text, re.M)}


def code_of(pid, program):
    """A running program's instructions, with any breakpoints that probes have put there."""
    mapping = next(line for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
                   if "r-xp" in line and str(program) in line)
    start, end = (int(bound, 16) for bound in mapping.split()[0].split("-"))
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), end - start, start)
