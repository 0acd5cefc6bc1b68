"""Real servers, each on a Unix socket of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
from glob import glob
from pathlib import Path

from harness import PROBE, calls, program, run, wait_until
from hosts import NOBODY, HostCase, children_of, is_probed, memory_kb


class Redis(HostCase):
    def setUp(self):
        super().setUp()
        self.socket = self.folder / "socket"
        options = ["--port", "0", "--unixsocket", self.socket, "--save", "", "--dir", self.folder]
        self.server = self.start(program("redis-server"), *options, stdout=subprocess.DEVNULL)
        wait_until(lambda: run(program("redis-cli"), "-s", self.socket, "ping").stdout == "PONG\n")
        self.load()
        self.memory, self.threads = memory_kb(self.server.pid), os.listdir(f"/proc/{self.server.pid}/task")

    def load(self):
        result = run(program("redis-benchmark"), "-s", self.socket, "-t", "set,get", "-c", 4, "-n", 1000, "-q")
        self.assertEqual(result.returncode, 0, result.stderr)

    def session(self, mode, *targets):
        watcher = self.watch(mode, *targets, "-p", self.server.pid)
        self.load()
        self.assertEqual(calls(self.last_report(watcher))["setCommand"], 1000)

    def assert_as_before(self):
        self.load()
        self.assertEqual(os.listdir(f"/proc/{self.server.pid}/task"), self.threads)
        for name, size in memory_kb(self.server.pid).items():
            self.assertLessEqual(size - self.memory[name], 1024, name)

    def test_it_is_as_before_afterwards(self):
        for mode in ("count", "latency") * 2:
            self.session(mode, "setCommand", "processCommand")
            self.assert_as_before()

    def test_the_detours_of_a_glob_stay_and_are_used_again(self):
        self.session("latency", "*")
        self.memory = memory_kb(self.server.pid)
        for _ in range(3):
            self.session("latency", "*")
        self.assert_as_before()

    def test_it_is_as_before_after_probe_was_killed(self):
        watcher = self.watch("latency", "setCommand", "-p", self.server.pid)
        self.load()
        watcher.kill()
        wait_until(lambda: not is_probed(self.server.pid))
        # The session goes first, and the agent a moment later.
        wait_until(lambda: memory_kb(self.server.pid)["VmSize"] - self.memory["VmSize"] <= 1024)
        self.assert_as_before()


class Nginx(HostCase):
    WORKERS = 3
    HANDLER = "ngx_http_process_request"

    def setUp(self):
        super().setUp()
        temporary = "".join(f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (self.folder / "conf").write_text(
            f"daemon off; pid pid; worker_processes {self.WORKERS}; events {{}} http {{ access_log off; {temporary}"
            f" server {{ listen unix:{self.folder}/socket; return 204; }} }}"
        )
        self.master = self.start(program("nginx"), "-p", self.folder, "-c", "conf", "-e", "stderr")
        self.addCleanup(self.master.wait)
        self.addCleanup(self.master.terminate)
        wait_until(lambda: len(children_of(self.master.pid)) == self.WORKERS)
        self.ask(1)

    def ask(self, times):
        for _ in range(times):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(self.folder / "socket"))
                client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                self.assertIn(b" 204 ", client.recv(1000))

    def assert_counts_requests(self, *words):
        watcher = self.watch("latency", self.HANDLER, *words)
        self.ask(50)
        self.assertEqual(self.whole(self.last_report(watcher), self.HANDLER), 50)
        self.assertEqual(watcher.notes, "")
        self.assertFalse(any(map(is_probed, [self.master.pid, *children_of(self.master.pid)])))

    def test_pids_as_pidof_gives_them(self):
        self.assert_counts_requests("-p", *children_of(self.master.pid), self.master.pid)

    def test_children(self):
        self.assert_counts_requests("-p", self.master.pid, "--children")

    def test_the_master_alone_gets_a_hint(self):
        watcher = self.watch("count", self.HANDLER, "-p", self.master.pid)
        self.assertIn("--children", watcher.notes)
        self.last_report(watcher)

    def test_the_workers_of_a_reload_are_followed_and_left_clean(self):
        watcher = self.watch("count", self.HANDLER, "-p", self.master.pid, "--children")
        old = set(children_of(self.master.pid))
        self.ask(10)
        self.master.send_signal(signal.SIGHUP)
        wait_until(lambda: not old & set(children_of(self.master.pid)))
        self.ask(10)
        self.assertEqual(self.whole(self.last_report(watcher), self.HANDLER), 20)
        self.assertFalse(any(map(is_probed, children_of(self.master.pid))))
        self.ask(10)


class Postgres(HostCase):
    CLIENTS, TRANSACTIONS = 90, 5

    def test_every_function_timed_with_ninety_clients(self):
        tools = next((Path(path).parent for path in glob("/usr/lib/postgresql/*/bin/postgres")), None)
        if not tools:
            self.skipTest("PostgreSQL is not installed")
        user = [] if os.geteuid() else [program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        if user:
            shutil.chown(self.folder, NOBODY)
        data, output = self.folder / "data", self.folder / "output"
        self.need_to_run(*user, tools / "initdb", "-N", "-A", "trust", "-U", "tester", "--no-locale", data, cwd="/")
        server = [*user, tools / "postgres", "-D", data, "-h", "", "-k", self.folder, "-F"]
        timer = self.start(PROBE, "latency", "*:*", "--format", "json", "-o", output, "--", *server, cwd="/")
        self.addCleanup(timer.wait)
        self.addCleanup(timer.terminate)
        while "ready to accept" not in (line := timer.stderr.readline()):
            self.assertTrue(line)
        (self.folder / "script").write_text("select pg_backend_pid() from generate_series(1, 10)")
        load = ["-n", "-f", self.folder / "script", "-c", self.CLIENTS, "-t", self.TRANSACTIONS]
        result = run(tools / "pgbench", "-h", self.folder, "-U", "tester", *load, "postgres")
        self.assertEqual(result.returncode, 0, result.stderr)
        timer.terminate()
        self.assertEqual(timer.wait(), 0)
        report = json.loads(output.read_text())
        self.assertEqual(self.whole(report, "pg_backend_pid"), self.CLIENTS * self.TRANSACTIONS * 10)
