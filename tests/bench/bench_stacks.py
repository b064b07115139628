"""The share of whole stacks, live and with no flags, on programs that are hard to unwind."""
from pathlib import Path

from harness import export

PYTHON_WORK = """
import json, time
def nest(n):
    return json.loads(json.dumps(list(range(n)))) if n < 50 else [nest(n // 2), nest(n // 3)]
while time.process_time() < 3:
    nest(2000)
"""
CXX_SOURCE = """
#include <regex>
bool matches(const char *text) { return std::regex_match(text, std::regex("a+(b|c)")); }
"""


def percent_reaching_start(thread, *command):
    stacks = export("--no-inline", "--", *command)
    whole = stacks.share(lambda stack: stack[:2] == (thread, "_start"))
    return 100 * whole / stacks.share(lambda stack: stack[0] == thread)


def run(bench):
    bench.report("python3, stacks that reach _start",
                 percent_reaching_start("python3", "/usr/bin/python3", "-c", PYTHON_WORK),
                 "%", at_least=98)
    if bench.has("g++"):
        Path("matches.cc").write_text(CXX_SOURCE)
        bench.report("cc1plus, stacks that reach _start",
                     percent_reaching_start("cc1plus", "g++", "-O2", "-c", "matches.cc"),
                     "%", at_least=99)
    program = bench.compile("stack_shapes.c")
    bench.report("300-frame recursion, stacks that reach _start",
                 percent_reaching_start(program.name, program, "recursion", 3, 300),
                 "%", at_least=95)
