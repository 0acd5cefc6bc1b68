"""What the benchmarks print and check. No figure is judged here."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PROBE_BUILD", SOURCE / "build")).resolve()
sys.path.insert(0, str(SOURCE / "bench"))

import chart  # noqa: E402
import common  # noqa: E402
import micro  # noqa: E402
import questions  # noqa: E402


class Benchmarks(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.bench = common.Bench(BUILD, Path(directory.name))

    def peers_found_at(self, path):
        with mock.patch("shutil.which", return_value=path), mock.patch.object(micro, "FAST_CALLS", 1000):
            return micro.peers(self.bench)[0]

    def test_a_peer_that_is_missing_or_fails_is_shown_as_not_run(self):
        for path in (None, "/bin/false"):
            table = self.peers_found_at(path)
            absent = [row["tool"].split()[0] for row in table.data()["rows"] if row["ns"] is None]
            self.assertEqual(absent, ["LLVM", "uftrace", "bpftrace,", "ltrace"])
            self.assertEqual(table.text().count("not run"), 4)
            self.assertEqual(len(table.rows), 9)

    def test_each_daily_question_is_answered_and_drawn_with_no_peer_installed(self):
        with mock.patch("shutil.which", return_value=None), mock.patch.object(questions, "ROUNDS", 1):
            with mock.patch.dict(questions.CALLS, probe=1600):
                (table,) = questions.daily(self.bench)
        heap = table.data()["rows"][-1]
        self.assertEqual([heap[tool] for tool in ("bpftrace", "uftrace", "heaptrack")], [None, "", None])
        self.assertTrue(all(isinstance(row[1], float) for row in table.rows))
        table.rows[-1][1:3] = 10.0, 1000.0
        self.assertEqual(chart.draw(table).count(">probe</text>"), len(table.rows))

    def test_a_wrong_count_of_hits_stops_the_run(self):
        with mock.patch.object(common.Bench, "calls", return_value=999):
            self.assertRaisesRegex(SystemExit, "fired 999 times, not 1000", self.peers_found_at, None)

    def test_attaching_fails_if_its_calls_hit_nothing(self):
        self.assertEqual(common.figures(common.run(self.bench.own("attaching"), "libc:getppid", "alone"))["sites"], 1)
        with self.assertRaisesRegex(common.Failed, "wrong number of times"):
            common.run(self.bench.own("attaching"), "libc:getuid", "alone")

    def test_json(self):
        words = [sys.executable, SOURCE / "bench/run", "--build", BUILD, "--json", "getppid"]
        (table,) = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["getppid"]
        self.assertEqual([row["probe"] for row in table["rows"]], ["unprobed", "branch", "trap", "kernel"])
        self.assertIsInstance(table["rows"][1]["ns a call"], float)
