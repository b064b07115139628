"""Asks ptop to name chosen addresses, through a recording that has one sample at each."""
import os
import platform
import re
import struct
from collections import namedtuple
from pathlib import Path

from harness import Folded, ptop, run

BASE = 0x40000000
PAGE = 4096
KERNEL, USER, MMAP_BUILD_ID = 1, 2, 1 << 14
USER_CONTEXT, KERNEL_CONTEXT = 2**64 - 512, 2**64 - 128

Frame = namedtuple("Frame", "name file line")


def build_id(binary):
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", binary, status=None).stdout)
    return bytes.fromhex(found[1]) if found else None


def code_segment(binary):
    """The offset, address and size of the executable PT_LOAD."""
    fields = re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", run("readelf", "-lW", binary).stdout)
    return [int(field, 16) for field in fields.groups()]


def functions(binary, *options):
    """Maps each name to its range of addresses, as nm has them."""
    lines = run("nm", "-S", "--defined-only", *options, binary).stdout
    return {name: range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in re.findall(r"^(\w+) (\w+) [tTwW] (.*)$", lines, re.M)}


def _record(kind, misc, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _text_feature(number, text):
    padded = text.encode().ljust(128, b"\0")
    return _record(80, 0, struct.pack("<QI", number, len(padded)) + padded)


class AddressRecording:
    """A recording in pipe mode. Map something, sample addresses in it, then ask for frames."""

    def __init__(self, release=platform.release(), arch=platform.machine()):
        ip_tid_callchain = 1 | 2 | 32
        attr = struct.pack("<IIQQQ", 1, 128, 0, 1, ip_tid_callchain).ljust(128, b"\0")
        self.data = [b"PERFILE2" + struct.pack("<Q", 16), _record(64, 0, attr),
                     _text_feature(4, release), _text_feature(6, arch)]
        self.bias = self.count = 0
        self.context = USER_CONTEXT

    def _map(self, pid, misc, start, size, offset, identity, path):
        if isinstance(identity, bytes):
            misc |= MMAP_BUILD_ID
            packed = struct.pack("<I20s", len(identity), identity)
        else:
            packed = struct.pack("<IIQQ", *(*identity, 0)[:4])
        self.data.append(_record(10, misc, struct.pack("<iiQQQ", pid, pid, start, size, offset)
                                 + packed + struct.pack("<II", 5, 2) + os.fsencode(path) + b"\0"))
        return self

    def map(self, binary, path=None, identity=None):
        """The identity is a build id or (major, minor, inode[, generation]), else the binary's."""
        offset, address, size = code_segment(binary)
        status = os.stat(binary)
        identity = identity or build_id(binary) or (
            os.major(status.st_dev), os.minor(status.st_dev), status.st_ino)
        skipped = address % PAGE
        self.bias = BASE - (address - skipped)
        return self._map(1, USER, BASE, -(-(size + skipped) // PAGE) * PAGE, offset - skipped,
                         identity, path or Path(binary).resolve())

    def map_kernel(self, start, size, path, offset=0, identity=(0, 0, 0)):
        self.context = KERNEL_CONTEXT
        return self._map(-1, KERNEL, start, size, offset, identity, path)

    def sample(self, addresses):
        misc = USER if self.context == USER_CONTEXT else KERNEL
        for address in addresses:
            ip = address + self.bias
            # The thread's name tells the samples apart.
            self.data.append(_record(3, 0, struct.pack("<II16s", 1, 1, b"%09d" % self.count)))
            self.count += 1
            body = struct.pack("<QIIQQQ", ip, 1, 1, 2, self.context, ip)
            self.data.append(_record(9, misc, body))
        return self

    def ask(self, command, *arguments, **options):
        """Gives ptop's output, and leaves what else it said in `messages`."""
        Path("addresses.data").write_bytes(b"".join(self.data))
        result = ptop(command, "-i", "addresses.data", *arguments, **options)
        self.messages = result.stderr
        return result.stdout

    def chains(self, *arguments, **options):
        """For each sample its names, innermost first."""
        stacks = sorted(Folded(self.ask("export", *arguments, **options)).stacks)
        return [[name for name in stack[:0:-1] if name != "[truncated]"] for stack in stacks]

    def names(self, *arguments, **options):
        """For each sample the name of its real function."""
        return [chain[-1] for chain in self.chains(*arguments, **options)]

    def frames(self):
        """For each sample its frames with their lines, innermost first."""
        pattern = re.compile(r"^\t *\w+ (.*?)(?: \(inlined\))?$(?:\n  (.*):(\d+))?", re.M)
        return [[Frame(name, os.path.basename(file), int(line or 0))
                 for name, file, line in pattern.findall(sample) if name != "[truncated]"]
                for sample in self.ask("script", "-F", "ip,sym,srcline").split("\n\n")
                if sample.strip()]


def recording_of(binary, addresses, **mapping):
    return AddressRecording().map(binary, **mapping).sample(addresses)


def source_frames(binary, addresses, tool="addr2line"):
    """What `addr2line -i` says of each address, innermost first."""
    text = run(tool, "-aif", "-e", binary, input="\n".join(map(hex, addresses)) + "\n").stdout
    text = run("c++filt", "--no-verbose", "--no-recurse-limit", input=text).stdout
    return [[Frame(name, os.path.basename(file), int(line or 0))
             for name, file, line in re.findall(r"(.*)\n(.*?):(?:(\d+)|\?)(?: \(.*)?\n", answer)]
            for answer in re.split(r"^0x\w+\n", text, flags=re.M)[1:]]
