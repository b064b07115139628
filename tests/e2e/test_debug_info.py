"""Inlined calls and lines, checked against addr2line, from debug info wherever it is kept."""
import os
import re
import shutil
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from harness import PROGRAMS, run, wait_until
from harness.addresses import build_id, functions, recording_of, source_frames
from harness.tools import require

CHAIN = ["innermost", "middle", "private_loop"]


def assert_agrees_with_addr2line(binary, tool, step):
    require(tool)
    addresses = sorted({address for found in functions(binary).values()
                        for address in found[::step]})
    ours = recording_of(binary, addresses).frames()
    theirs = source_frames(binary, addresses, tool)
    assert len(ours) == len(theirs) > 1000 and max(map(len, ours)) > 5
    for address, our_frames, their_frames in zip(addresses, ours, theirs):
        assert [our.line for our in our_frames] == [one.line for one in their_frames], hex(address)
        for our, their in zip(our_frames[:-1], their_frames):
            # addr2line adds return types and Rust's hashes, and lacks the scopes that gcc omits.
            assert our.name in their.name or our.name.endswith("::" + their.name), hex(address)
            assert not our.line or our.file == their.file, hex(address)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_agrees_with_addr2line(compile_program, compiler):
    binary = compile_program("inlining.cc", "-g", compiler=compiler)
    assert_agrees_with_addr2line(binary, "llvm-addr2line", 1)


@pytest.mark.parametrize("flags", [[], ["-flto"], ["-gsplit-dwarf"]])
def test_private_cxx_functions_keep_their_scopes(compile_program, flags):
    binary = compile_program("private_scopes.cc", "-g", *flags)
    chains = recording_of(binary, functions(binary)["main"]).chains()
    assert {name for chain in chains for name in chain} == {
        "main", "step", "shop::step", "shop::(anonymous namespace)::Till::step",
        "shop::(anonymous namespace)::Till::ring",
        "shop::(anonymous namespace)::Till::ring::{lambda}::operator()"}


def test_rust_agrees_with_addr2line():
    require("rustc")
    run("rustc", "-g", "-O", "-o", "app", PROGRAMS / "inlining.rs")
    assert_agrees_with_addr2line("app", "llvm-addr2line", 53)
    tally = next(found for name, found in functions("app").items() if "inlining5tally" in name)
    assert recording_of("app", tally[:1]).names() == ["inlining::tally"]


@pytest.fixture
def program(compile_program):
    return compile_program("named.c", "-g")


def deepest_chain(binary, symbols_from=None, options=(), **mapping):
    """The longest chain of names in private_loop, and the recording that gave it."""
    recording = recording_of(binary, functions(symbols_from or binary)["private_loop"], **mapping)
    return max(recording.chains(*options), key=len), recording


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ["-gdwarf-4"]), ("gcc", ["-gz"]), ("gcc", ["-gz=zlib-gnu"]), ("gcc", ["-flto"]),
    ("gcc", ["-gsplit-dwarf"]), ("gcc", ["-gsplit-dwarf", "-gdwarf-4"]),
    ("clang", ["-gsplit-dwarf"]), ("clang", ["-gline-tables-only"])])
def test_forms_of_dwarf(compile_program, compiler, flags):
    assert deepest_chain(compile_program("named.c", "-g", *flags, compiler=compiler))[0] == CHAIN


def test_sections_in_zstd(program):
    if run("objcopy", "--compress-debug-sections=zstd", program, "app", status=None).returncode:
        pytest.skip("this objcopy cannot write zstd")
    assert deepest_chain("app")[0] == CHAIN


def test_no_inline(program):
    assert deepest_chain(program, options=["--no-inline"])[0] == ["private_loop"]


def test_missing_split_file_is_reported_and_a_fifo_is_not_opened():
    run("gcc", "-O2", "-g", "-gsplit-dwarf", "-pthread", "-o", "app", PROGRAMS / "named.c")
    split = next(Path().glob("*.dwo"))
    split.unlink()
    os.mkfifo(split)
    chain, recording = deepest_chain("app")
    assert chain == ["private_loop"] and ".dwo" in recording.messages


def separate(program, debug_path, link=True):
    """Writes a stripped `app`, and its debug file."""
    Path(debug_path).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_path)
    run("objcopy", "-S", *[f"--add-gnu-debuglink={debug_path}"] * link, program, "app")


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_debuglink_is_followed_and_checked(compile_program, flags):
    program = compile_program("named.c", "-g", *flags)
    separate(program, ".debug/app.debug")
    assert deepest_chain("app", program)[0] == CHAIN
    other = compile_program("split.c", "-g", *flags)
    run("objcopy", "--only-keep-debug", other, ".debug/app.debug")
    assert re.fullmatch(r"app\+0x\w+", *deepest_chain("app", program)[0])


@pytest.mark.parametrize("has_binary", [True, False])
def test_debug_file_by_build_id(program, has_binary):
    digits = build_id(program).hex()
    separate(program, f"root/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug", link=False)
    if has_binary:
        shutil.copy("app", "root")
    assert deepest_chain("app", program, ["--symfs", "root"], path="/app")[0] == CHAIN


@pytest.fixture
def shrunk(program, compile_program, tmp_path):
    """A program whose debug info dwz has moved in part to served/common.debug."""
    require("dwz")
    os.mkdir("served")
    first = shutil.copy(program, "served/first")
    second = shutil.copy(compile_program("named.c", "-g", "-no-pie"), "served/second")
    run("dwz", "-m", "served/common.debug", "-r", first, second)
    return Path(first)


def test_dwz(shrunk):
    assert deepest_chain(shrunk)[0] == CHAIN
    os.remove("served/common.debug")
    chain, recording = deepest_chain(shrunk)
    assert chain == ["private_loop"] and "dwz" in recording.messages


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_debuginfod(shrunk, spawn, port, monkeypatch):
    require("debuginfod")
    url = f"http://127.0.0.1:{port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    spawn("debuginfod", "-F", "-p", port, "-d", "index.sqlite", "-c", 1, "served",
          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def serves(file):
        try:
            return urllib.request.urlopen(f"{url}/buildid/{build_id(file).hex()}/debuginfo").read()
        except OSError:
            return False
    wait_until(lambda: serves(shrunk) and serves("served/common.debug"))
    run("strip", "-o", "app", shrunk)
    assert deepest_chain("app", shrunk)[0] != CHAIN
    monkeypatch.setenv("DEBUGINFOD_URLS", url)
    assert deepest_chain("app", shrunk)[0] == CHAIN
    assert deepest_chain("app", shrunk, path="/gone")[0] == CHAIN
    assert deepest_chain("app", shrunk, ["--no-inline"])[0] == ["private_loop"]


def test_unreachable_debuginfod_is_reported(program, monkeypatch):
    run("strip", "-o", "app", program)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{closed.getsockname()[1]}")
        chain, recording = deepest_chain("app", program)
    assert chain[0].startswith("app+0x") and "no downloads from debuginfod" in recording.messages
