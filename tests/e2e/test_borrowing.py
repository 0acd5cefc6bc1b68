"""A thread that is borrowed with ptrace, as probe -p does, notices nothing."""

import errno
import fcntl
import glob
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from harness import FIXTURES, LIBRARY, TIMEOUT, Case, run, wait_until

LENDER = FIXTURES / "lender"
SIZE = 1 << 20
BYTES = (bytes(range(251)) * (SIZE // 251 + 1))[:SIZE]
UNSUPPORTED = 77


def status(pid, name, tid=None):
    lines = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(name + ":"))


def threads(process):
    return [int(name) for name in os.listdir(f"/proc/{process.pid}/task")]


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
        client = socket.create_connection(server.getsockname())
        return server.accept()[0], client


class Borrowing(Case):
    def lender(self, *words, path=LENDER, **options):
        process = self.start(path, *words, **options)
        process.changes, process.add, process.crash, process.turn_za_off = process.stdout.readline().split()
        return process

    def wait_for(self, process, condition):
        wait_until(lambda: process.poll() is not None or condition())
        if process.poll() == UNSUPPORTED:
            self.skipTest("the kernel or the processor lacks this")
        self.assertIsNone(process.poll())

    def wait_for_sleep(self, process):
        self.wait_for(process, lambda: all(status(process.pid, "State", tid) in "SZ" for tid in threads(process)))

    def sleeper(self, *words, **options):
        process = self.lender(*words, **options)
        self.wait_for_sleep(process)
        return process

    def borrow(self, process, *words, kind="plain"):
        """Returns the thread that was borrowed, and the result of the work."""
        result = run(FIXTURES / "borrower", process.pid, kind, *(words or ["syscall"]))
        if result.returncode and process.poll() == UNSUPPORTED:
            self.skipTest("the kernel or the processor lacks this")
        self.assertEqual(result.returncode, 0, result.stderr)
        return tuple(int(word) for word in result.stdout.split())

    def assert_refused(self, process, message, *words, kind="plain"):
        result = run(FIXTURES / "borrower", process.pid, kind, *(words or ["syscall"]))
        self.assertEqual(result.returncode, 1)
        self.assertIn(message, result.stderr)

    def outcome(self, process, text=""):
        output, _ = process.communicate(text, timeout=TIMEOUT)
        self.assertEqual(process.returncode, 0)
        return int(output)


class BlockedCalls(Borrowing):
    def transfer(self, call, first=b""):
        ours, theirs = tcp_pair() if call in ("sendfile", "splice", "recv") else socket.socketpair()
        self.addCleanup(ours.close)
        ours.settimeout(TIMEOUT)
        ours.sendall(first)
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        with theirs:
            return self.sleeper("transfer", call, theirs.fileno(), pass_fds=[theirs.fileno()]), ours

    def disturb(self, process):
        """The later borrows have to take the thread from the helper that is finishing its call."""
        for words in (["syscall"], ["retry"]):
            self.assertEqual(self.borrow(process, *words), (process.pid, process.pid))
            process.send_signal(signal.SIGWINCH)
        self.assertEqual(self.borrow(process, "call", process.add, kind="libc"), (process.pid, 42))

    def test_sends_are_whole(self):
        for call in ("write", "writev", "pwritev2", "send", "sendmsg", "sendmmsg", "sendfile", "splice"):
            with self.subTest(call):
                process, peer = self.transfer(call)
                self.disturb(process)
                with peer.makefile("rb") as stream:
                    self.assertTrue(stream.read() == BYTES)
                self.assertEqual(self.outcome(process), SIZE)

    def test_receives_that_wait_for_all_get_all(self):
        for call in ("recv", "recvmsg", "recvmmsg"):
            with self.subTest(call):
                process, peer = self.transfer(call, first=BYTES[:1000])
                self.disturb(process)
                peer.sendall(BYTES[1000:])
                self.assertEqual(self.outcome(process), SIZE)

    def test_a_receive_of_several_datagrams_gets_all(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with ours, theirs:
            ours.send(BYTES[:500])
            process = self.sleeper("transfer", "recvmmsg", theirs.fileno(), pass_fds=[theirs.fileno()])
            self.disturb(process)
            ours.send(BYTES[500:600])
            ours.send(b"")
            self.assertEqual(self.outcome(process), 600)

    def test_a_receive_that_cannot_be_finished_is_left_alone(self):
        process, peer = self.transfer("recvmsg-control", first=BYTES[:1000])
        self.assert_refused(process, "no thread came")
        peer.sendall(BYTES[1000:])
        self.assertEqual(self.outcome(process), SIZE)

    def test_the_command_attaches_to_a_blocked_writer(self):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 65536)
        process = self.sleeper("transfer", "write", writer, pass_fds=[writer])
        os.close(writer)
        with open(reader, "rb") as stream:
            for _ in range(2):
                self.report("count", "libc:getppid", "-p", process.pid, "-d", "0.01")
            self.assertTrue(stream.read() == BYTES)
        self.assertEqual(self.outcome(process), SIZE)

    def test_a_real_signal_still_ends_a_send(self):
        process, peer = self.transfer("send")
        self.borrow(process)
        process.send_signal(signal.SIGUSR1)
        sent = self.outcome(process)
        self.assertTrue(0 < sent < SIZE)
        with peer.makefile("rb") as stream:
            self.assertTrue(stream.read() == BYTES[:sent])

    def test_a_peer_that_hangs_up_gives_a_count_and_no_sigpipe(self):
        process, peer = self.transfer("write")
        self.borrow(process)
        self.wait_for_sleep(process)
        peer.close()
        self.assertTrue(0 < self.outcome(process) < SIZE)

    def test_a_running_writer(self):
        reader = self.start("cat", stdout=subprocess.DEVNULL)
        fcntl.fcntl(reader.stdin, fcntl.F_SETPIPE_SZ, 65536)
        process = self.lender("flood", 20, reader.stdin.fileno(), pass_fds=[reader.stdin.fileno()])
        for _ in range(20):
            self.borrow(process, "increment", process.changes)
        self.assertEqual(self.outcome(process), SIZE)

    def test_io_getevents_waits_on(self):
        process = self.sleeper("events")
        self.disturb(process)
        self.assertEqual(self.outcome(process, "x"), 212)

    def test_io_uring_enter_waits_on(self):
        process = self.sleeper("ring")
        self.disturb(process)
        self.assertEqual(self.outcome(process, "x"), 11)


class ThreadState(Borrowing):
    def test_a_restartable_sequence_is_aborted(self):
        process = self.lender("rseq", 10)
        for _ in range(10):
            self.borrow(process, "increment", process.changes)
        self.assertEqual(self.outcome(process), 0)

    def holder_of_sme_state(self, mode):
        process = self.lender(mode)

        def has_begun():
            try:
                with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
                    return os.pread(memory.fileno(), 1, int(process.changes, 16)) == b"\1"
            except OSError:
                return False

        self.wait_for(process, has_begun)
        return process

    def test_za_and_tpidr2_are_kept(self):
        process = self.holder_of_sme_state("za")
        self.borrow(process, "call", process.turn_za_off)
        self.borrow(process, "increment", process.changes)
        self.assertEqual(self.outcome(process), 2)

    def test_streaming_mode_is_left_alone(self):
        process = self.holder_of_sme_state("streaming")
        self.assert_refused(process, "no thread came")
        with open(f"/proc/{process.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), b"\2", int(process.changes, 16))
        self.assertEqual(self.outcome(process), 3)

    def test_a_call_that_faults_leaves_the_thread_as_it_was(self):
        process = self.sleeper("stay", "program", "alone")
        self.assert_refused(process, "SIGSEGV", "call", process.crash)
        self.assertEqual(int(status(process.pid, "SigBlk"), 16), 0)
        self.assertEqual(self.outcome(process, "x"), 0)

    def test_a_call_that_seccomp_traps_only_fails(self):
        process = self.sleeper("stay", "sandbox", "alone")
        self.assertEqual(self.borrow(process), (process.pid, -errno.ENOSYS))
        self.assertEqual(self.outcome(process, "x"), 0)

    def test_a_stopped_process_stays_stopped(self):
        process = self.sleeper("stay", "program", "alone")
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        self.assert_refused(process, "it is stopped")
        self.assertEqual(status(process.pid, "State"), "T")

    def test_the_main_thread_has_exited(self):
        process = self.sleeper("stay", "gone")
        self.assertEqual(self.borrow(process, "call", process.add, kind="libc"), (threads(process)[1], 42))
        self.report("count", "libc:getppid", "-p", process.pid, "-d", "0.01")


class SafePoints(Borrowing):
    def borrows_main_thread(self, process, kind):
        return self.borrow(process, kind=kind)[0] == process.pid

    def test_which_thread_is_chosen(self):
        for place, plain, libc in (
            ("program", True, True),
            ("return-probe", True, True),
            ("handler", False, False),
            ("loader", False, False),
            ("agent", False, False),
            ("generated", False, False),
            ("allocator", True, False),
            ("fork", True, False),
            ("mutex", True, False),
        ):
            with self.subTest(place):
                process = self.sleeper("stay", place)
                self.assertEqual([self.borrows_main_thread(process, kind) for kind in ("plain", "libc")], [plain, libc])

    def test_tables_come_from_memory(self):
        copy = self.folder / "lender"
        shutil.copy(LENDER, copy)
        process = self.sleeper("stay", "handler", path=copy, env={"LD_LIBRARY_PATH": str(LIBRARY.parent)})
        copy.unlink()
        self.assertFalse(self.borrows_main_thread(process, "plain"))

    def test_generated_code_will_do_in_the_end(self):
        self.assertTrue(self.borrows_main_thread(self.sleeper("stay", "generated", "alone"), "libc"))

    def test_a_stack_is_walked_through_code_that_shares_a_page_with_its_header(self):
        process = self.start(FIXTURES / "one-page")
        process.stdout.readline()
        self.wait_for_sleep(process)
        self.assertEqual(self.borrow(process)[0], process.pid)

    def test_a_handler_will_do_in_the_end(self):
        self.assertTrue(self.borrows_main_thread(self.sleeper("stay", "handler", "alone"), "plain"))

    def test_a_handler_never_will_for_libc_or_over_the_loader_or_the_agent(self):
        borrowers = []
        for place, kind in (("program", "libc"), ("loader", "plain"), ("agent", "plain")):
            process = self.sleeper("stay", place, "alone")
            process.send_signal(signal.SIGUSR2)
            wait_until(lambda: int(status(process.pid, "SigBlk"), 16))
            self.wait_for_sleep(process)
            borrowers.append(self.start(FIXTURES / "borrower", process.pid, kind, "syscall"))
        for borrower in borrowers:
            self.assertIn("no thread came", borrower.communicate(timeout=TIMEOUT)[1])
            self.assertEqual(borrower.returncode, 1)

    def test_a_loader_lock_stops_only_calls_of_libc(self):
        process = self.sleeper("stay", "loader-lock")
        self.assertTrue(self.borrows_main_thread(process, "plain"))
        self.assert_refused(process, "no thread came", kind="libc")

    def test_an_allocator_in_the_program(self):
        process = self.sleeper("stay", "malloc", path=FIXTURES / "lender-allocating")
        self.assertTrue(self.borrows_main_thread(process, "plain"))
        self.assertFalse(self.borrows_main_thread(process, "libc"))

    def test_a_thread_that_lives_in_jemalloc(self):
        libraries = glob.glob("/usr/lib/*/libjemalloc.so.2")
        if not libraries:
            self.skipTest("jemalloc is not installed")
        process = self.lender("allocate", env={"LD_PRELOAD": libraries[0], "MALLOC_CONF": "tcache:false"})
        for _ in range(20):
            self.assertEqual(self.borrow(process, "call", process.add, kind="libc"), (process.pid, 42))
