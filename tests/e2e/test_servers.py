"""What an engineer meets on a server: workers that are processes, and no privilege."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import AS_USER, ptop, run
from harness.terminal import Terminal, ptop_screen
from harness.tools import require


@pytest.fixture
def family(spawn):
    """The pids of an idle parent and its two children."""
    parent = spawn("sh", "-c", "sleep 300 & echo $!; sleep 300 & echo $!; wait",
                   stdout=subprocess.PIPE)
    with parent.stdout:
        return [parent.pid, int(parent.stdout.readline()), int(parent.stdout.readline())]


@pytest.mark.parametrize("command", ["export", "stat"])
def test_children_that_are_left_out_get_a_notice(family, command):
    def notices(*pids):
        return ptop(command, "-p", ",".join(map(str, pids)), "--for", "0.05").stderr
    assert "leaves out 2 child processes" in notices(family[0])
    assert "leaves out 1 child process " in notices(*family[:2])
    assert "leaves out" not in notices(*family)


def test_the_screen_offers_the_flag_that_covers_the_children(family):
    require("pgrep")
    with ptop_screen("-p", family[0], size=(160, 24)) as screen:
        offer = screen.wait_for(r"To include them: -p (.*\))")[1]
    assert sorted(map(int, run("sh", "-c", f"echo {offer}").stdout.split(","))) == sorted(family)


@pytest.mark.parametrize("flags, cause", [(["--call-graph", "lbr"], "LBR call stacks need"),
                                          (["-b"], "Branch records need")])
def test_an_ordinary_user_is_told_why_branches_are_refused(public_ptop, flags, cause):
    refusal = run(*AS_USER, public_ptop, "export", "-e", "cpu-clock", *flags, "true", status=1)
    assert cause in refusal.stderr


def test_unsampled_kernel_time_is_no_unchecked_stack(public_ptop):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
        pytest.skip("an ordinary user is not confined to user space")
    with Terminal(*AS_USER, public_ptop, "dd", "if=/dev/zero", "of=/dev/null", "bs=4k") as screen:
        screen.wait_for(r"\[kernel, not sampled\]")
        screen.wait_for(r"^ stacks [\d.]+% whole   names .* kernel \d+% not sampled")
        screen.resize(56, 24)
        assert re.search(r"lost \d+", screen.wait_for(r"^ stacks (?!.*kernel).*")[0])
