"""A hit in a signal handler fits on the alternate stack, or is counted as missed."""

import json

from harness import FIXTURES, PROBE, Case, calls, run

SMALL_STACK = FIXTURES / "small-stack"
READS = "work(text:str)"


class SmallStacks(Case):
    def probed(self, how, *words, subject=SMALL_STACK):
        """Returns how many calls the program made, and what probe wrote."""
        path = self.folder / "output"
        result = run(PROBE, *words, "--format=json", "-o", path, "--", subject, how)
        self.assertEqual(result.returncode, 0, (words, result.stdout, result.stderr))
        return int(result.stdout or 0), [json.loads(line) for line in path.read_text().splitlines()], result.stderr

    def test_a_count_is_whole(self):
        made, (report,), _ = self.probed("good", "count", "work")
        self.assertEqual((calls(report), report["missed"]), ({"work": made}, 0))

    def test_an_exec_with_no_room_is_marked(self):
        for how, command in ("exec", "count"), ("disarmed", "latency"):
            _, (report,), _ = self.probed(how, command, "work")
            self.assertIn("no room to follow", report["unprobed"][0]["reason"], how)

    def test_a_call_with_no_room_to_be_watched_is_marked_once(self):
        for how, subject in ("jump", SMALL_STACK), ("exec", FIXTURES / "small-stack-static"):
            _, (report,), _ = self.probed(how, "latency", "work", subject=subject)
            self.assertEqual(json.dumps(report["unprobed"]).count("no room to watch"), 1, how)

    def test_each_call_is_seen_or_missed(self):
        for how, *words in (
            ("good", "latency", "work"),
            ("good", "latency", "work", "--slowest", "3"),
            ("bad", "count", READS, "--if", 'text != "x" || arg0'),
            ("jump", "latency", "work"),
        ):
            made, (report,), _ = self.probed(how, *words)
            self.assertEqual(calls(report)["work"] + report["missed"], made, words)
            self.assertLess(report["missed"], made / 2, words)

    def test_the_widest_vectors_take_no_room_in_a_hit_an_exec_or_a_jump(self):
        for command in "latency", "count":
            made, (report,), _ = self.probed("wide", command, "work")
            self.assertEqual(calls(report)["work"] + report["missed"], made, command)
            self.assertLess(report["missed"], made / 2, command)
            self.assertIn("no room to follow", json.dumps(report["unprobed"]), command)

    def test_a_trace_says_what_it_missed(self):
        for words in [READS], [READS, "--stack"], ["work(text:str, number:f64)"], ["leave"]:
            _, lines, notes = self.probed("jump" if words == ["leave"] else "bad", "trace", *words)
            self.assertGreater(len(lines), 20)
            self.assertRegex(notes + str(lines), "missed")

    def test_no_signal_is_raised_onto_a_stack_that_holds_none(self):
        _, lines, _ = self.probed("unused", "trace", READS)
        self.assertEqual([line["args"]["text"][:12] for line in lines], ["", "", "", "<bad pointer"])
