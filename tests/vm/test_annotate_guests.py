"""Annotation of a running kernel through /proc/kcore, and of aarch64 code sampled by a PMU."""
import re

from harness import ptop
from harness.addresses import functions
from harness.annotations import hottest, instructions, line_of, lines, objdump_addresses


def test_the_kernel_comes_from_kcore(x86_guest):
    results = x86_guest.run({
        "root": "cd /tmp; ptop record -e cpu-clock --call-graph fp --for 1 -- "
                "dd if=/dev/zero of=/dev/null bs=1 || true\n"
                "ptop annotate --disassemblers objdump ksys_read",
        "user": "cd /tmp; chmod a+r perf.data; as_user ptop annotate ksys_read"})
    text = results["root"].ok().stdout
    call = max(instructions(text), key=lambda row: row.calls)
    assert "from /proc/kcore" in text and "(bad)" not in text
    assert re.fullmatch(r"call +vfs_read", call.text), text
    assert results["user"].status == 1 and "-k VMLINUX" in results["user"].stderr


def test_aarch64_cycles_fall_on_the_loop(arm_guest):
    program = arm_guest.compile("hot_loop.c", "-g")
    results = arm_guest.run({"record": "ptop record -o /share/arm.data -- hot_loop 0.2",
                             "lines": "ptop annotate -i /share/arm.data --source-only hot_loop"})
    assert hottest(lines(results["lines"].ok().stdout)).number == line_of("the inlining line")
    text = ptop("annotate", "-i", arm_guest.share / "arm.data", "--symfs", arm_guest.files,
                "hot_loop").stdout
    span = functions(program)["hot_loop"]
    assert [row.address for row in instructions(text) if row.address in span] == (
        objdump_addresses(program, span, "aarch64-linux-gnu-objdump"))
    assert "of cycles" in text and any(row.text.startswith("udiv") for row in instructions(text))
