"""A program that makes its system calls without libc."""

import json
import os
import signal

from harness import FIXTURES, calls
from hosts import HOST, HostCase

OWN_CALLS = FIXTURES / "own-calls"


class OwnCalls(HostCase):
    def test_its_seccomp_filter_is_obeyed(self):
        for how in ("prctl", "seccomp", "wrapper"):
            self.need_to_run(OWN_CALLS, how, input="")
            for mode in ("count", "latency"):
                self.assertEqual(self.calls_seen(mode, "--", OWN_CALLS, how, input=""), 5000, (how, mode))

    def test_one_that_comes_under_p_is_obeyed(self):
        self.need_to_run(OWN_CALLS, "wrapper", input="")
        process = self.ready(OWN_CALLS, "wrapper")
        watcher = self.watch("latency", "work", "-p", process.pid)
        process.communicate("\n")
        self.assertEqual(process.returncode, 0)
        self.assertEqual(self.whole(json.loads(watcher.stderr.read().splitlines()[-1])), 5000)

    def test_one_that_a_loaded_library_sets_is_obeyed(self):
        command = (FIXTURES / "own-calls-host", FIXTURES / "own-calls-library.so")
        self.need_to_run(*command)
        report = self.report("count", "own-calls-host:descend", "--by", "arg0", "--", *command)
        self.assertEqual(sum(calls(report).values()), 5000)

    def test_one_that_a_module_of_libcs_sets_is_obeyed(self):
        (self.folder / "libnss_own.so.2").symlink_to(FIXTURES / "own-calls-library.so")
        host, environment = FIXTURES / "own-calls-nss", {**os.environ, "LD_LIBRARY_PATH": str(self.folder)}
        self.need_to_run(host, env=environment)
        report = self.report("count", "own-calls-nss:descend", "--by", "arg0", "--", host, env=environment)
        self.assertEqual(sum(calls(report).values()), 5000)

    def test_a_death_that_an_unseen_filter_may_have_caused_is_marked(self):
        for name, status, marks in (("SYS", 128 + signal.SIGSYS, 1), ("TERM", 128 + signal.SIGTERM, 0)):
            report = self.report("count", "libc:kill", "--", "sh", "-c", f"ulimit -c 0; kill -{name} $$", status=status)
            self.assertEqual(json.dumps(report.get("hazards")).count("died of SIGSYS"), marks)

    def test_the_program_that_it_runs_is_followed(self):
        report = self.report("count", "work", "--", OWN_CALLS, "exec", HOST, "work", 7, input="")
        self.assertIn(("host", 7), [(row["module"], row["calls"]) for row in report["functions"]])
        self.whole(report)
