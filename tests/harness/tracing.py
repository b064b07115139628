"""Reads what `ptop trace` and the function commands print."""
import re
from collections import namedtuple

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
