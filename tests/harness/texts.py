"""Small text profiles with known answers, and the rows of a text report."""
import re
from pathlib import Path


def write(name, content):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def script_text(*groups, event="cycles"):
    """perf script text. A group is (count, "thread;root;leaf", period), with an optional event.

    The samples are a millisecond apart from 1.000 s, and a name that starts with sys_ is the
    kernel's.
    """
    lines, addresses, threads, time = [], {}, {}, 1000
    for count, stack, period, *own_event in groups:
        thread, *names = stack.split(";")
        tid = threads.setdefault(thread, 100 + len(threads))
        for _ in range(count):
            lines.append(f"{thread} {tid:5} {time // 1000:5}.{time % 1000:03}000: {period:10} "
                         f"{own_event[0] if own_event else event}: ")
            for name in reversed(names):
                address = addresses.setdefault(name, 0x1000 * (1 + len(addresses)))
                path = "[kernel.kallsyms]" if name.startswith("sys_") else "/usr/bin/app"
                lines.append(f"\t{address + 4:16x} {name}+0x4 ({path})")
            lines.append("")
            time += 1
    return "\n".join(lines) + "\n"


SAMPLE = script_text((6, "app;main;parse", 100), (3, "app;main;walk;walk;sys_read", 100),
                     (1, "worker 1;start;parse", 100))


def rows(report):
    """The cells of each table row, without headings and call graphs."""
    return [re.split(r"\s{2,}", line.strip()) for line in report.splitlines()
            if re.match(r" +\d+\.\d+%  ", line)]
