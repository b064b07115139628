"""Whole stacks on aarch64, with signed return addresses."""
import pytest

from harness import Folded

SPIN = ("plain", "repeat", "leaf")
CHAINS = {
    "libc": ("main", "repeat", "use_libc"),
    "vdso": ("main", "repeat", "read_clock"),
    "realigned": ("main", "realigned", "with_alloca", *SPIN),
    "signal": ("main", "interrupted"),
    "thread": ("in_thread", *SPIN),
}
CASES = [(shape, "dwarf") for shape in CHAINS] + [("realigned", "fp"), ("thread", "fp")]


@pytest.fixture(scope="module")
def results(arm_guest):
    arm_guest.compile("stack_shapes.c", "-mbranch-protection=pac-ret+leaf", name="shapes")
    steps = {f"{shape}-{mode}": f"ptop export -e cpu-clock -F 1000 --no-inline --call-graph {mode} "
                                f"-- shapes {shape} 0.2" for shape, mode in CASES}
    return arm_guest.run(steps, "-cpu", "max,pauth-impdef=on")


@pytest.mark.parametrize("shape, mode", CASES)
def test_signed_stacks_are_whole(results, shape, mode):
    step = results[f"{shape}-{mode}"]
    step.ok()
    stacks = Folded(step.stdout)
    assert stacks.share_with(*CHAINS[shape]) >= 80, stacks
    assert stacks.share(lambda stack: "[truncated]" in stack) <= 15, stacks
