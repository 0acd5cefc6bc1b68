"""Our counts equal those of the kernel's uprobes, which share no code with us, on the same workload."""

import contextlib
import ctypes
import errno
import functools
import json
import mmap
import os
import platform
import random
import struct
import subprocess
import unittest
from pathlib import Path

import harness
from harness import FIXTURES, FULL, PROBE, ROOT, need, need_library, run

UPROBE = Path("/sys/bus/event_source/devices/uprobe")
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241, "ppc64le": 319, "ppc64": 319}
SOFTWARE, DUMMY = 1, 9
INHERIT = 1 << 1
CLOSE_ON_EXEC = 8
ATTRIBUTES_SIZE = 128

# When a task inherits a uprobe, the kernel reads the file's name again, at the same address but in the forking process.
PATH_ADDRESS = 0x200000000

# The kernel takes tens of milliseconds to remove each uprobe.
CALLED, UNCALLED = (60, 10) if FULL else (6, 1)


def file_offset(path, address):
    for line in subprocess.check_output([need("readelf"), "-lW", path], text=True).splitlines():
        if line.split()[:1] == ["LOAD"]:
            offset, start, _, size = (int(word, 16) for word in line.split()[1:5])
            if start <= address < start + size:
                return address - start + offset
    raise ValueError(f"{address:#x} is not in {path}")


@functools.cache
def path_buffer():
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    flags = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    address = libc.mmap(ctypes.c_void_p(PATH_ADDRESS), ctypes.c_size_t(4096), *flags, -1, ctypes.c_long(0))
    assert address == PATH_ADDRESS
    return (ctypes.c_char * 4096).from_address(address)


def open_event(pid, kind, config, flags=0, path=0, offset=0):
    fields = (kind, ATTRIBUTES_SIZE, config, flags, path, offset)
    attributes = ctypes.create_string_buffer(struct.pack("IIQ24xQ8xQQ", *fields), ATTRIBUTES_SIZE)
    numbers = (ctypes.c_long(number) for number in (pid, -1, -1, CLOSE_ON_EXEC))
    fd = ctypes.CDLL(None, use_errno=True).syscall(PERF_EVENT_OPEN[platform.machine()], attributes, *numbers)
    if fd < 0 and ctypes.get_errno() in (errno.EACCES, errno.EPERM, errno.ENOSYS):
        raise unittest.SkipTest("this user may not open kernel uprobes")
    if fd < 0:
        raise OSError(ctypes.get_errno(), f"no event of kind {kind} at {offset:#x}")
    return fd


def open_uprobe(pid, path, address, on_return):
    """Returns a descriptor that counts the hits in one process and its descendants."""
    path_buffer().value = os.fsencode(path)
    kind = int((UPROBE / "type").read_text())
    return open_event(pid, kind, on_return, INHERIT, PATH_ADDRESS, file_offset(path, address))


@unittest.skipUnless(UPROBE.exists(), "the kernel has no uprobes")
class Witness(unittest.TestCase):
    maxDiff = None

    def ours(self, verb, path, command, stdin, env):
        file = harness.new_directory() / "report"
        outcome = run([PROBE, verb, f"{path}:*", "--format", "json", "-o", file, "--", *command], env, stdin)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        report = json.loads(file.read_text())
        self.assertEqual((report["missed"], report["dropped"]), (0, 0))
        # The kernel sees only the calls that return, and latency also times those that are left by a jump.
        return {
            int(row["address"], 16): row["calls"] - (row.get("unfinished", 0) - row.get("untimed", 0))
            for row in report["functions"]
        }

    def kernels(self, path, addresses, on_return, command, stdin, env):
        gate = ["sh", "-c", 'read -r go && exec "$@"', "sh"]
        with harness.started([*gate, *command], env) as process, contextlib.ExitStack() as cleanup:
            # If all events are inherited, the kernel swaps a parent's with its child's, and loses hits.
            cleanup.callback(os.close, open_event(process.pid, SOFTWARE, DUMMY))
            fds = {}
            for address in addresses:
                fds[address] = open_uprobe(process.pid, path, address, on_return)
                cleanup.callback(os.close, fds[address])
            self.assertEqual(harness.finish(process, b"go\n" + stdin).status, 0)
            return {address: struct.unpack("Q", os.read(fd, 8))[0] for address, fd in fds.items()}

    def assert_agree(self, path, command, stdin=b"", env=None, names=""):
        """Compares a seeded sample of functions: those that we saw called, and those of `nm` that we did not."""
        path = os.path.realpath(path)
        listing = subprocess.check_output([need("nm"), "--defined-only", *([] if names else ["-D"]), path], text=True)
        symbols = [line.split() for line in listing.splitlines()]
        known = {int(address, 16) for address, kind, name in symbols if kind in "Tt" and name.startswith(names)}
        generator = random.Random(harness.SEED)
        for verb, on_return in [("count", False), ("latency", True)]:
            with self.subTest(verb):
                ours = self.ours(verb, path, command, stdin, env)
                called = sorted(address for address, calls in ours.items() if calls and (address in known or not names))
                uncalled = sorted(known - set(called))
                self.assertTrue(called)
                sample = generator.sample(called, min(CALLED, len(called)))
                sample += generator.sample(uncalled, min(UNCALLED, len(uncalled)))
                theirs = self.kernels(path, sample, on_return, command, stdin, env)
                # The kernel now and then loses a hit, as one of the nine returns of subject_work, so it is asked again.
                for _ in range(2):
                    if any(theirs[a] < ours.get(a, 0) for a in sample):
                        again = self.kernels(path, sample, on_return, command, stdin, env)
                        theirs = {a: max(theirs[a], again[a]) for a in sample}
                self.assertEqual({hex(a): ours.get(a, 0) for a in sample}, {hex(a): theirs[a] for a in sample})

    def test_sqlite(self):
        workload = (ROOT / "tests/cross/workloads/sqlite.sql").read_bytes()
        self.assert_agree(need_library("libsqlite3.so.0"), [need("sqlite3")], workload)

    def test_compression(self):
        self.assert_agree(need_library("liblzma.so.5"), [need("xz"), "-T1"], (FIXTURES / "throws.cc").read_bytes())

    def test_threads_children_signals_and_tail_calls(self):
        program = harness.build("gcc", "busy.c", "-O2", "-pthread")
        self.assert_agree(program, [program.resolve()], names="subject_")


if __name__ == "__main__":
    unittest.main()
