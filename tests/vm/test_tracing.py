"""Kernel-function probes, the whole machine, and paths by BPF, on a kernel that needs it."""
import pytest

from harness.tracing import calls, counts, total

STEPS = {
    "intervals": "ptop funcinterval __x64_sys_getppid -- probed getppid 200",
    "latencies": "ptop funclatency __x64_sys_getppid -- probed getppid 200",
    "user": "ptop funclatency '/opt/probed:fi[b]' -- probed fib 10",
    "user glob": "ptop funccount '/opt/probed:tick*' -- probed twice 30",
    "unknown": "ptop funccount no_such_function -- true",
    "paths": "ptop trace syscalls varied",
    "machine": "ptop trace -a -e getppid,write,ppoll,poll -- syscalls hundred",
    "killed": """
        ptop funclatency vfs_read > out &
        until [ -s out ]; do sleep 0.05; done
        mount -t debugfs none /sys/kernel/debug
        grep -c vfs_read /sys/kernel/debug/kprobes/list
        kill -9 $!
        wait $! || true
        grep -c vfs_read /sys/kernel/debug/kprobes/list || true
        umount /sys/kernel/debug
        grep -c tracefs /proc/mounts || true""",
    "glob": "ptop funccount '__do_sys_getpp*' -- probed getppid 200",
}


@pytest.fixture(scope="module")
def results(x86_guest):
    x86_guest.compile("probed.c", name="probed")
    x86_guest.compile("syscalls.c", name="syscalls")
    return x86_guest.run(STEPS)


def test_a_kernel_function(results):
    assert total(results["intervals"].stdout) == 199, results["intervals"]
    assert total(results["latencies"].stdout) == 200, results["latencies"]
    assert counts(results["glob"].stdout) == {"__do_sys_getppid": 200}, results["glob"]


def test_user_functions_on_a_kernel_without_uprobe_sets(results):
    assert total(results["user"].stdout) == 177, results["user"]
    assert counts(results["user glob"].stdout) == {"tick": 60, "tick_twice": 30}


def test_an_unknown_kernel_function(results):
    assert results["unknown"].status == 1
    assert "no function no_such_function" in results["unknown"].stderr


def test_paths_come_from_bpf(results):
    assert '"/missing/untouched"' in results["paths"].stderr
    assert 'newname: "renamed"' in results["paths"].stderr


def test_the_whole_machine_without_ptop_itself(results):
    traced = calls(results["machine"].stderr)
    assert sum(call.name == "getppid" for call in traced) == 100, results["machine"]
    assert not [call for call in traced if call.name == "write" and "ptop" in call.thread]


def test_nothing_outlives_a_kill(results):
    assert results["killed"].stdout.split() == ["2", "0", "0"], results["killed"]


def test_on_arm(arm_guest):
    arm_guest.compile("probed.c", name="probed")
    arm_guest.compile("syscalls.c", name="syscalls")
    results = arm_guest.run({
        "user": "ptop funclatency /opt/probed:fib -- probed fib 10",
        "kernel": "ptop funclatency __arm64_sys_getppid -- probed getppid 200",
        "paths": STEPS["paths"]})
    assert total(results["user"].stdout) == 177, results["user"]
    assert total(results["kernel"].stdout) == 200, results["kernel"]
    assert '"/missing/untouched", mode: R_OK|W_OK) = -1 ENOENT' in results["paths"].stderr
