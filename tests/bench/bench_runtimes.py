"""What the launch set-up costs a runtime, with no profiler attached."""
import os

PYTHON_WORK = {
    "nothing but calls": "def f(n): return n if n < 2 else f(n - 1) + f(n - 2)\nf(32)",
    "parsing": "import argparse, ast\nfor _ in range(8): ast.unparse(ast.parse("
               "open(argparse.__file__).read()))",
}


def run(bench):
    pythons = list(filter(None, os.environ.get("PTOP_TEST_PYTHONS", "").split(":")))
    if not pythons:
        bench.note("PTOP_TEST_PYTHONS lists no Python, so its figures are left out")
    for python in pythons:
        for name, work in PYTHON_WORK.items():
            work += "\nimport os, pathlib\npathlib.Path(f'/tmp/perf-{os.getpid()}.map').unlink(1)"
            plain, named = bench.measure_in_turn(
                [("env", f"PYTHONPERFSUPPORT={value}", python, "-c", work) for value in (0, 1)], 15)
            bench.report(f"{python}, {name}: added CPU time",
                         100 * (named.cpu_seconds / plain.cpu_seconds - 1), "%")
