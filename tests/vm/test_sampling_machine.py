"""Sampling where only a guest will do: CPUs that come and go, whole-machine tracing, Linux 6.1."""
import pytest

from harness import Folded

CPU1 = "/sys/devices/system/cpu/cpu1/online"
SAMPLING = "until grep -qs ptop-pipeline /proc/$profiler/task/*/comm; do sleep 0.1; done"

STEPS = {
    "wall": "ptop export --wall -a -- workloads alternate 60",
    "own activity": "ptop export -a -e sched:sched_switch --call-graph fp --for 0.5",
    "group": "ptop export -F 200 -e '{cpu-clock,faults}:S' -- workloads threads 500 </dev/null",
    "offline": f"""
        start workloads crowd 0
        ptop export -a --for 2 & profiler=$!
        {SAMPLING}
        echo 0 >{CPU1}
        wait $profiler
    """,
    "online": f"""
        start workloads crowd 0
        ptop export -F 99 -p $pid --for 2 & profiler=$!
        {SAMPLING}
        echo 1 >{CPU1}
        wait $profiler
    """,
}


@pytest.fixture(scope="module")
def steps(x86_guest):
    x86_guest.compile("workloads.c")
    return x86_guest.run(STEPS)


def stacks_of(step):
    step.ok()
    return Folded(step.stdout)


def test_wall_time_of_the_whole_machine_has_sleepers_but_no_idle_cpus(steps):
    stacks = stacks_of(steps["wall"])
    assert stacks.share(lambda stack: "nap" in stack and stack[-1] == "[blocked]") > 0
    assert stacks.share_with("swapper") == 0


def test_ptop_does_not_trace_itself(steps):
    threads = {stack[0] for stack in stacks_of(steps["own activity"]).stacks}
    assert "swapper" in threads and not any(name.startswith("ptop") for name in threads)


def test_a_group_that_cannot_be_inherited_is_opened_for_new_threads(steps):
    assert stacks_of(steps["group"]).share_with("born_late") > 20
    assert "cannot inherit" in steps["group"].stderr


def test_a_cpu_that_goes_offline_keeps_the_result(steps):
    assert stacks_of(steps["offline"]).share_with("spin") > 10
    assert "CPU 1 went offline" in steps["offline"].stderr


def test_a_cpu_that_comes_online_is_reported(steps):
    assert "CPU 1 came online" in steps["online"].stderr
