"""Spins in outer, middle and inner for so many seconds of CPU time; with `fork`, in a child."""
import os
import sys
import time


def inner():
    return len([number * number for number in range(20000)])


def middle():
    return inner() + 1


def outer():
    if "fork" in sys.argv and os.fork():
        os.wait()
        return
    os.write(2, b"ready %d\n" % os.getpid())
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        middle()


outer()
