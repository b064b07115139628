"""What must hold for any profile, tried on seeded random ones through the command line."""
import collections
import gzip
import json
import random
import re

import pytest

from harness import Folded, export, ptop
from harness.texts import script_text, write

NAMES = ["main", "walk", "sys_read", "f 1", "operator()(int, char*)", "std::map<a, b>::at", "12",
         "größe", "a\"b'&<", "#x", "dead", "x+y", "(anonymous namespace)::g", "a:", "\\n"]
THREADS = ["app", "pool 2", "C2 Compiler", "kworker/0:1"]
SEEDS = range(4)


def random_groups(seed):
    """In the form that script_text takes."""
    choose = random.Random(seed)
    return [(choose.randint(1, 3),
             ";".join([choose.choice(THREADS), *choose.choices(NAMES, k=choose.randint(1, 7))]),
             choose.randint(1, 10 ** choose.randint(1, 9))) for _ in range(60)]


def weights(groups):
    result = collections.Counter()
    for count, stack, period in groups:
        result[tuple(stack.split(";"))] += count * period
    return result


@pytest.mark.parametrize("seed", SEEDS)
def test_folded_stacks_read_back_the_same(seed):
    expected = {stack: weight + 0.25 * seed
                for stack, weight in weights(random_groups(seed)).items()}
    text = "".join(f"{';'.join(stack)} {weight}\n" for stack, weight in expected.items())
    written = ptop("export", "-i", "-", input=text).stdout
    assert Folded(written).stacks == expected
    assert ptop("export", "-i", "-", input=written).stdout == written


@pytest.mark.parametrize("seed", SEEDS)
def test_script_text_reads_back_the_same(seed):
    groups = random_groups(seed)
    written = ptop("script", "-i", write("a", script_text(*groups))).stdout
    assert ptop("script", "-i", write("b", written)).stdout == written
    assert export("-i", "b").stacks == weights(groups)


def take_number(data):
    value = shift = 0
    while (byte := data.popleft()) & 128:
        value, shift = value | (byte & 127) << shift, shift + 7
    return value | byte << shift


def protobuf_fields(content, wanted):
    data = collections.deque(content)
    while data:
        key, value = take_number(data), take_number(data)
        if key & 7 == 2:
            value = bytes(data.popleft() for _ in range(value))
        if key >> 3 == wanted:
            yield value


def pprof_total(content):
    """Field 2 of a profile is a sample, whose field 2 has a count and then the weight."""
    total = 0
    for sample in protobuf_fields(gzip.decompress(content), 2):
        values = collections.deque(*protobuf_fields(sample, 2))
        take_number(values)
        total += take_number(values)
    return total


def flame_samples(content):
    """A flame graph rounds its weights, but not its counts."""
    return int(re.search(rb"<title>all \(([\d,]+)", content)[1].replace(b",", b""))


TOTALS = {
    "folded": lambda content: Folded(content.decode()).total,
    "json": lambda content: sum(stack["weight"] for stack in json.loads(content)["stacks"]),
    "speedscope": lambda content: sum(sum(profile["weights"])
                                      for profile in json.loads(content)["profiles"]),
    "pprof": pprof_total,
    "svg": flame_samples,
    "html": flame_samples,
}


def view_options(groups):
    """Flags, each with the periods of the samples that they must leave."""
    def periods(keeps=bool):
        return [period for count, stack, period in groups for _ in range(count)
                if keeps(stack.split(";"))]
    first_thread = groups[0][1].split(";")[0]
    return [
        ([], periods()),
        (["--invert"], periods()),
        (["--no-inline", "--marks", "--event", "cycles"], periods()),
        (["--focus", "^walk$"], periods(lambda stack: "walk" in stack)),
        (["--ignore", "^walk$", "--invert"], periods(lambda stack: "walk" not in stack)),
        (["--comms", "app,pool 2"], periods(lambda stack: stack[0] in ("app", "pool 2"))),
        (["--pid", "100"], periods(lambda stack: stack[0] == first_thread)),
        (["--tid", "100"], periods(lambda stack: stack[0] == first_thread)),
        (["--dsos", "app"], periods(lambda stack: stack[-1] != "sys_read")),
        (["--time", "1.0095,1.0495"], periods()[10:50]),
    ]


@pytest.mark.parametrize("seed, name", list(enumerate(TOTALS)))
def test_view_options_conserve_totals(seed, name):
    groups = random_groups(seed)
    path = write("a", script_text(*groups))
    for flags, periods in view_options(groups):
        content = ptop("export", "-i", path, "--format", name, *flags, text=False).stdout
        expected = len(periods) if TOTALS[name] is flame_samples else sum(periods)
        assert TOTALS[name](content) == expected, flags
