"""Reads what `ptop annotate --stdio` prints."""
import re
from collections import namedtuple

from harness import PROGRAMS, ptop, run

Instruction = namedtuple("Instruction", "own calls address text")
Line = namedtuple("Line", "own calls file number text")


def _rows(text, pattern):
    for row in text.splitlines():
        if not row.startswith("#") and (match := re.fullmatch(pattern, row[16:])):
            yield *(float(cell.strip(" %") or 0) for cell in (row[:8], row[8:16])), *match.groups()


def instructions(text):
    return [Instruction(own, calls, int(address, 16), rest.strip())
            for own, calls, address, rest in _rows(text, r" +>? +([0-9a-f]+):((?:  .*)?)")]


def lines(text):
    return [Line(own, calls, file, int(number), rest.strip())
            for own, calls, file, number, rest in _rows(text, r" +(\S+):(\d+)((?: .*)?)")]


def hottest(rows):
    return max(rows, key=lambda row: row.own)


def record_once(program):
    """A recording that lies beside the program."""
    recording = program.with_suffix(".data")
    if not recording.exists():
        ptop("record", "-e", "cpu-clock", "-F", 4000, "-o", recording, "--", program)
    return recording


def line_of(comment):
    """The number of the line of hot_loop.c that has this comment."""
    text = (PROGRAMS / "hot_loop.c").read_text()
    return text[:text.index(f"/* {comment} */")].count("\n") + 1


def objdump_addresses(binary, span, tool="objdump"):
    text = run(tool, "-dzw", f"--start-address={span.start}", f"--stop-address={span.stop}",
               binary).stdout
    return [int(address, 16) for address in re.findall(r"^ *([0-9a-f]+):\t", text, re.M)]
