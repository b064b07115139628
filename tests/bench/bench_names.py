"""What inline frames add to the time to open a recording of a C++ program built with -g."""
from harness import PROGRAMS, PTOP, run as execute

UNITS = 24


def run(bench):
    if not bench.has("g++") or not bench.has("perf"):
        return
    source = PROGRAMS / "templates.cc"
    execute("g++", "-O2", "-g", "-c", "-o", "unit.o", source)
    # All of a unit's own names are local, so one object file can be linked in many times.
    execute("g++", "-O2", "-g", "-DUNITS", "-o", "app", source, *["unit.o"] * UNITS)
    execute("perf", "record", "-N", "-F", 10000, "--call-graph", "dwarf", "-o", "app.data",
            "./app", 3)
    plain = bench.measure(PTOP, "export", "-i", "app.data", "--no-inline")
    inlined = bench.measure(PTOP, "export", "-i", "app.data")
    bench.report("open a C++ recording without inline frames", plain.seconds, "s")
    bench.report("with inline frames, as a multiple of that", inlined.seconds / plain.seconds, "x",
                 at_most=2)
    bench.report("peak memory with inline frames", inlined.peak_megabytes, "MB")
