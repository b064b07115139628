"""How fast keys answer on a profile of a million distinct stacks."""
import random
import statistics

from harness import PTOP
from timed_terminal import TimedTerminal

UP, DOWN = "\x1bOA", "\x1bOB"


def write_profile(path):
    """Ten ways at each of six levels, under three shared frames, over 20,000 functions."""
    weights = random.Random(1)
    with open(path, "w") as out:
        for number in range(1_000_000):
            prefixes = (number // 10 ** (5 - level) for level in range(6))
            frames = ";".join(f"fn_{level}_{prefix * 7919 % 6007}"
                              for level, prefix in enumerate(prefixes))
            out.write(f"app;_start;main;{frames} {int(weights.paretovariate(1.5))}\n")


def run(bench):
    write_profile("million.folded")
    with TimedTerminal(PTOP, "million.folded") as screen:
        bench.report("first rows, while loading", 1000 * screen.wait_for("fn_5_"), "ms")
        while screen.read(2):
            pass
        bench.report("memory", screen.peak_megabytes(), "MB")
        for pane, opening, moves in (("top", "s", [DOWN] * 60), ("tree", "2E", [DOWN] * 60),
                                     ("flame", "3", [UP, DOWN] * 30)):
            bench.report(f"{pane}: opening or sorting", 1000 * screen.answer_time(opening), "ms")
            screen.drain(0.5)
            times = [1000 * screen.answer_time(key) for key in moves]
            bench.report(f"{pane}: a movement key, median", statistics.median(times), "ms",
                         at_most=16)
            bench.report(f"{pane}: a movement key, slowest", max(times), "ms")
            screen.answer_time("/")
            times, costs = [], []
            for key in "fn_3_12":
                before = screen.cpu_seconds()
                times.append(1000 * screen.answer_time(key))
                costs.append(1000 * (screen.cpu_seconds() - before))
            bench.report(f"{pane}: a new filter, most CPU time", max(costs), "ms")
            bench.report(f"{pane}: a new filter, slowest", max(times), "ms", at_most=200)
            screen.answer_time("\x15\r")
            screen.drain(0.5)
