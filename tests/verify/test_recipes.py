"""Every line of docs/recipes.md, run against a real program whose answer is known by other means."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from glob import glob
from pathlib import Path

from harness import ENVIRONMENT, FIXTURES, PROBE, PYTHON, ROOT, TIMEOUT, finish, need, new_directory, run, started

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = {tool: lines.splitlines() for tool, lines in re.findall(r"^# (\w+): .*\n((?:probe .*\n)+)", PAGE, re.M)}
MS = 1_000_000
NOBODY = 65534


def words_of(line, placeholder, replacement, *options):
    _, subcommand, *words = shlex.split(line)
    at = words.index(placeholder)
    return [PROBE, subcommand, "--format", "json", *options, *words[:at], *replacement, *words[at + 1 :]]


def rows(report):
    return {function["name"]: function for function in report["functions"]}


def groups(function):
    """By the key's one value, or by a tuple of several."""
    keys = (tuple(group["key"].values()) for group in function["groups"])
    return {key if len(key) > 1 else key[0]: group for key, group in zip(keys, function["groups"])}


def calls(table):
    return {key: row["calls"] for key, row in table.items()}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def app(job):
    return [PYTHON, "-S", FIXTURES / "app.py", job]


class Recipe(unittest.TestCase):
    """test_TOOL runs the lines of that tool."""

    @classmethod
    def serve(cls, command, cwd=None):
        """Keeps a server for the whole class."""
        stack = contextlib.ExitStack()
        cls.addClassCleanup(stack.close)
        return stack.enter_context(started(command, cwd=cwd))

    def lines(self):
        return RECIPES[self._testMethodName.removeprefix("test_")]

    def events(self, *command, stdin=b""):
        """Returns the objects that the line prints for a command, and keeps the command's output in self.output."""
        file = new_directory() / "report"
        (line,) = self.lines()
        outcome = run(words_of(line, "COMMAND", command, "-o", file), stdin=stdin)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.output = outcome.stdout
        return [json.loads(line) for line in file.read_text().splitlines()]

    def report(self, *command, **how):
        return self.events(*command, **how)[-1]

    def row(self, *command, **how):
        (function,) = self.report(*command, **how)["functions"]
        return function

    def watch(self, pid, work):
        """Returns each line's rows for what `work` makes a running process do."""
        scope = Path("/proc/sys/kernel/yama/ptrace_scope")
        if os.geteuid() and scope.exists() and int(scope.read_text()):
            self.skipTest("Yama forbids attaching")
        with contextlib.ExitStack() as stack:
            watchers, reports = [], []
            for line in self.lines():
                watchers.append(stack.enter_context(started(words_of(line, "PID", [str(pid)], "-i", "0.1"))))
                notes = b""
                while not (note := watchers[-1].stderr.readline()).startswith(b"{"):
                    self.assertTrue(note, notes)
                    notes += note
            work()
            for watcher in watchers:
                watcher.send_signal(signal.SIGINT)
                lines = watcher.stderr.read().splitlines()
                self.assertEqual(watcher.wait(), 0, lines[-1:])
                reports.append(rows(json.loads([line for line in lines if line.startswith(b"{")][-1])))
            return reports

    def watch_row(self, pid, work):
        (report,) = self.watch(pid, work)
        (function,) = report.values()
        return function

    def assert_only_slow(self, function, query):
        self.assertEqual(groups(function)[query]["calls"], 1)
        self.assertGreaterEqual(groups(function)[query]["total_ns"], 149 * MS)
        self.assertGreater(min(group["max_ns"] for group in function["groups"]), 100 * MS)


class Page(unittest.TestCase):
    def test_every_line_has_a_test(self):
        tests = {name for case in Recipe.__subclasses__() for name in dir(case) if name.startswith("test_")}
        self.assertEqual(tests, {f"test_{tool}" for tool in RECIPES})
        self.assertEqual(sum(map(len, RECIPES.values())), len(re.findall("^probe ", PAGE, re.M)))

    def test_the_page_says_which_take_more(self):
        longer = [tool for tool, lines in RECIPES.items() if len(lines) > 1]
        self.assertEqual(longer, re.findall(r"^# (\w+):", PAGE.split("## Not one line")[1], re.M))
        self.assertGreaterEqual(len(RECIPES) - len(longer), 27)


class Commands(Recipe):
    def test_argdist(self):
        row = self.row("dd", "of=/dev/null", "obs=1000", "status=none", stdin=bytes(2300))
        sizes = {fd: (group["calls"], group["hist"]["min"], group["hist"]["max"]) for fd, group in groups(row).items()}
        self.assertEqual(sizes, {1: (3, 300, 1000)})

    def test_stackcount(self):
        stacks = self.report(need("bash"), "-c", "echo a; echo b; echo c; pwd")["stacks"]
        for builtin, times in ("echo_builtin", 3), ("pwd_builtin", 1):
            self.assertEqual(sum(stack["calls"] for stack in stacks if builtin in stack["frames"]), times)

    def test_naptime(self):
        (nap,) = self.events("sleep", "0.025")
        self.assertEqual(nap["args"], {"flags": 0, "seconds": 0, "nanoseconds": 25 * MS})

    def test_gethostlatency(self):
        (lookup,) = self.events(need("getent"), "ahosts", "localhost")
        self.assertEqual((lookup["name"], lookup["args"]["name"], lookup["retval"]), ("getaddrinfo", "localhost", 0))

    def test_bashreadline(self):
        typed = self.events(need("bash"), "--norc", "-i", stdin=b"echo $((6 * 7))\nexit 0\n")
        self.assertEqual([line["retval"] for line in typed], ["echo $((6 * 7))", "exit 0"])

    def test_execsnoop(self):
        starts = self.events(need("bash"), "-c", "/bin/true one; /bin/echo two")
        self.assertEqual([tuple(it["args"].values()) for it in starts], [("/bin/true", "one"), ("/bin/echo", "two")])

    def test_opensnoop(self):
        opens = self.events("sh", "-c", "cat /dev/null /no/file; true")
        errors = {it["args"]["file"]: it["errno"] for it in opens}
        self.assertEqual((errors["/dev/null"], errors["/no/file"]), (None, "ENOENT"))

    def test_killsnoop(self):
        (kill,) = self.events(need("bash"), "-c", "echo $$; kill -WINCH $$")
        self.assertEqual(kill["args"], {"pid": int(self.output), "sig": signal.SIGWINCH})


class Python(Recipe):
    LARGE = 1_234_567

    def need_marker(self, name):
        if b"python\0" + name + b"\0" not in Path(PYTHON).read_bytes():
            self.skipTest(f"{PYTHON} lacks that marker")

    def test_funcslower(self):
        steps = self.events(*app("queries"))
        self.assertGreater(min(step["duration_ns"] for step in steps), 100 * MS)
        self.assertGreaterEqual(max(step["duration_ns"] for step in steps), 149 * MS)
        self.assertIn("_PyEval_EvalFrameDefault", steps[0]["stack"])

    def test_funcinterval(self):
        row = self.row(*app("polls"))
        self.assertEqual((row["calls"], row["unfinished"]), (3, 1))
        self.assertGreaterEqual(row["total_ns"], 59 * MS)

    def test_trace(self):
        blocks = [(it["args"]["size"], int(it["retval"], 16)) for it in self.events(*app("blocks"))]
        self.assertEqual(blocks, [(self.LARGE, block) for block in json.loads(self.output)])

    def test_memleak(self):
        worst = self.report(*app("blocks"))["stacks"][0]
        self.assertEqual((worst["bytes"], worst["leaked_bytes"]), (3 * self.LARGE, 2 * self.LARGE))
        self.assertIn("ffi_call", worst["frames"])

    def test_mallocstacks(self):
        worst = self.report(*app("blocks"))["stacks"][0]
        self.assertEqual((worst["calls"], worst["sum"]), (3, 3 * self.LARGE))

    def test_ucalls(self):
        self.need_marker(b"function__return")
        counts, file = calls(groups(self.row(*app("nest")))), str(FIXTURES / "app.py")
        self.assertEqual((counts[file, "nest"], counts[file, "leaf"]), (1, 2))

    def test_uflow(self):
        self.need_marker(b"function__entry")
        steps = [(it["name"].split(":")[-1], it["args"]["name"]) for it in self.events(*app("nest"))]
        leaf = [("line", "nest"), ("function__entry", "leaf"), ("line", "leaf"), ("function__return", "leaf")]
        self.assertEqual(
            [step for step in steps if step[1] != "<module>"],
            [("function__entry", "nest"), *leaf, *leaf, ("function__return", "nest")],
        )

    def test_ugc(self):
        self.need_marker(b"gc__start")
        row = self.row(*app("objects"))
        self.assertEqual(calls(groups(row)), dict(enumerate(json.loads(self.output))))

    def test_uobjnew(self):
        counts = calls(groups(self.row(*app("objects"))))
        self.assertEqual((counts["Order"], counts["Customer"]), (5000, 70))

    def test_ustat(self):
        self.need_marker(b"gc__start")
        counts = calls(rows(self.report(*app("objects"))))
        self.assertEqual(counts["usdt:python:gc__start"], sum(json.loads(self.output)))
        self.assertNotIn("usdt:python:line", counts)

    def test_threadsnoop(self):
        created = self.events(*app("threads"))
        self.assertEqual([it["retval"] for it in created], [0] * len(json.loads(self.output)))
        self.assertEqual(len({it["args"]["start_routine"] for it in created}), 1)

    def test_uthreads(self):
        if run([PROBE, "list", "libc:start_thread", "--", "true"]).status:
            self.skipTest("libc's debug symbols are not installed")
        threads = groups(self.row(*app("threads")))
        self.assertEqual(calls(threads), dict.fromkeys(json.loads(self.output), 1))
        self.assertGreaterEqual(min(thread["total_ns"] for thread in threads.values()), 19 * MS)

    def test_pmlock(self):
        locks = groups(self.row(*app("contend")))
        (lock,) = (group for (mutex, _), group in locks.items() if mutex == json.loads(self.output))
        self.assertEqual(lock["calls"], 2)
        self.assertGreaterEqual(lock["total_ns"], 49 * MS)

    def test_pmheld(self):
        with started(app("contend_when_asked")) as process:
            mutexes = []

            def contend():
                process.stdin.write(b"\n")
                process.stdin.flush()
                mutexes.append(json.loads(process.stdout.readline()))

            process.stdout.readline()
            reports = self.watch(process.pid, contend)
            self.assertEqual(finish(process).status, 0)
        both, waits = (groups(report["pthread_mutex_lock"])[mutexes[0]] for report in reports)
        self.assertEqual((both["calls"], waits["calls"]), (2, 2))
        self.assertGreaterEqual(waits["total_ns"], 49 * MS)
        self.assertGreaterEqual(both["total_ns"], (49 + 50 + 10) * MS)


class Redis(Recipe):
    @classmethod
    def setUpClass(cls):
        cls.socket = new_directory() / "socket"
        cls.server = cls.serve([need("redis-server"), "--port", "0", "--unixsocket", cls.socket, "--save", ""])
        wait_until(lambda: run([need("redis-cli"), "-s", cls.socket, "ping"]).stdout == "PONG\n")

    def work(self):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(self.socket))
            client.sendall(b"SET a 1\r\n" * 30 + b"INCR a\r\n" * 12)
            with client.makefile("rb") as replies:
                self.assertEqual([replies.readline() for _ in range(42)][-1], b":13\r\n")

    def test_funccount(self):
        counts = calls(self.watch(self.server.pid, self.work)[0])
        self.assertEqual((counts["setCommand"], counts["incrCommand"]), (30, 12))
        self.assertNotIn("getCommand", counts)

    def test_funclatency(self):
        self.assertEqual(self.watch_row(self.server.pid, self.work)["calls"], 42)


class PostgreSQL(Recipe):
    SLOW = "select pg_sleep(0.15)"

    @classmethod
    def setUpClass(cls):
        programs = Path(max(glob("/usr/lib/postgresql/*/bin/postgres"), default=None) or need("postgres")).parent
        folder, user = Path(tempfile.mkdtemp(prefix="probe-verify-")), []
        cls.addClassCleanup(shutil.rmtree, folder)
        if os.geteuid() == 0:  # as which it refuses to run
            os.chown(folder, NOBODY, NOBODY)
            user = [need("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        create = [*user, programs / "initdb", "--no-sync", "--auth=trust", "--username=me", "--no-locale", folder]
        subprocess.run(create, env=ENVIRONMENT, cwd="/", stdout=subprocess.DEVNULL, check=True)
        settings = ["--listen_addresses=", "--autovacuum=off", "--max_logical_replication_workers=0", "--fsync=off"]
        cls.server = cls.serve([*user, programs / "postgres", "-D", folder, "-k", folder, *settings])
        cls.addClassCleanup(cls.server.wait)
        cls.addClassCleanup(cls.server.send_signal, signal.SIGQUIT)
        cls.client = [programs / "psql", "-h", folder, "-U", "me", "-qAt", "postgres"]
        wait_until(lambda: run([*cls.client, "-c", "select 1"]).status == 0)

    @contextlib.contextmanager
    def connection(self):
        """Gives the pid of its backend, and a function that returns once some queries are answered."""
        with started(self.client) as client:

            def ask(*queries):
                client.stdin.write("".join(f"{query};\n" for query in queries).encode() + b"\\echo done\n")
                client.stdin.flush()
                return list(iter(lambda: client.stdout.readline() or b"done\n", b"done\n"))

            yield int(ask("select pg_backend_pid()")[0]), ask

    def test_dbslower(self):
        with self.connection() as (_, ask):

            def on_old_and_new_connections():
                ask("select 1", self.SLOW)
                run([*self.client, "-c", "select 2", "-c", self.SLOW])

            row = self.watch_row(self.server.pid, on_old_and_new_connections)
        self.assert_only_slow(row, self.SLOW)
        self.assert_only_slow(row, self.SLOW + ";")

    def test_dbstat(self):
        with self.connection() as (backend, ask):
            row = self.watch_row(backend, lambda: ask("select 1", "select 1/0", self.SLOW, "select 2"))
        self.assertEqual((row["calls"], row["unfinished"]), (3, 1))
        self.assertGreaterEqual(row["max_ns"], 149 * MS)


class MariaDB(Recipe):
    SLOW = "select sleep(0.15)"
    QUERY = 3

    @classmethod
    def setUpClass(cls):
        folder = new_directory()
        server = shutil.which("mariadbd", path="/usr/sbin") or need("mariadbd")
        settings = ["--skip-networking", "--skip-grant-tables", "--skip-innodb", "--default-storage-engine=memory"]
        settings += ["--user=root"] if os.geteuid() == 0 else []
        cls.socket = f"{folder}/socket"
        place = f"--socket={cls.socket}"
        cls.server = cls.serve([server, "--no-defaults", f"--datadir={folder}", place, *settings])
        cls.client = [need("mariadb"), "--no-defaults", place, "--batch", "-e"]
        wait_until(lambda: run([*cls.client, "select 1"]).status == 0)

    def work(self):
        self.assertEqual(run([*self.client, f"select 1; {self.SLOW}; select 2"]).status, 0)
        # The server replies before its function returns, and closes the connection after.
        wait_until(lambda: Path("/proc/net/unix").read_text().count(self.socket) == 1)

    def test_mysqld_qslower(self):
        self.assert_only_slow(self.watch_row(self.server.pid, self.work), self.SLOW)

    def test_mysqld_clat(self):
        queries = groups(self.watch_row(self.server.pid, self.work))[self.QUERY]
        self.assertEqual(queries["calls"], 3)
        self.assertGreaterEqual(queries["max_ns"], 149 * MS)


class OpenSSL(Recipe):
    """The server sends each line back reversed."""

    SENT = b"stressed\nCLOSE\n"

    @classmethod
    def setUpClass(cls):
        folder, openssl = new_directory(), need("openssl")
        kind = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        run([openssl, "req", "-x509", *kind, "-subj", "/CN=test", "-keyout", "key", "-out", "cert"], cwd=folder)
        # It fails if the socket has a long name.
        cls.serve([openssl, "s_server", "-unix", "socket", "-key", "key", "-cert", "cert", "-rev", "-quiet"], folder)
        cls.client = [openssl, "s_client", "-unix", folder / "socket", "-quiet"]
        wait_until(lambda: run(cls.client, stdin=cls.SENT).stdout == "desserts\n")

    def test_sslsniff(self):
        moved = [it for it in self.events(*self.client, stdin=self.SENT) if it["retval"] > 0]
        self.assertEqual(
            [(it["name"], it["args"]["data"]) for it in moved],
            [("SSL_write", self.SENT.decode()), ("SSL_read", "desserts\n")],
        )

    def test_ssllatency(self):
        report = rows(self.report(*self.client, stdin=self.SENT))
        reads, writes = calls(groups(report["SSL_read"])), calls(groups(report["SSL_write"]))
        self.assertEqual((reads[True], writes[True]), (1, 1))
        self.assertGreaterEqual(reads[False], 1, "the end of the connection")

    def test_sslsnoop(self):
        operations = self.events(*self.client, stdin=self.SENT)
        self.assertEqual([(it["name"], it["retval"]) for it in operations], [("ECDSA_verify", 1)])
