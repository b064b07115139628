"""Whole stacks and named frames in a real Java program with no flags: javac."""
from pathlib import Path

from harness import export

CLASS = """
import java.util.*;
class C%d {
    Map<String, List<Integer>> group(List<Integer> numbers) {
        return numbers.stream().filter(n -> n > 2).map(n -> n * n)
            .collect(java.util.stream.Collectors.groupingBy(n -> "key" + n));
    }
}
"""


def run(bench):
    if not bench.has("javac"):
        return
    sources = [Path(f"C{number}.java") for number in range(400)]
    for number, source in enumerate(sources):
        source.write_text(CLASS % number)
    stacks = export("--", "javac", *sources)
    bench.report("javac, whole stacks", stacks.share(lambda stack: "[truncated]" not in stack),
                 "%", at_least=98)
    bench.report("javac, stacks with every frame named",
                 stacks.share(lambda stack: "[unknown]" not in stack), "%", at_least=98)
