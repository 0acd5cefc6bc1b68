"""--by, --sum, --hist, --under, --until and --slowest agree with what the program knows of itself."""

import json
import os
import signal
import subprocess
import unittest

from harness import FIXTURES, PROBE, SHIM, SOURCE, Case, probe, run

QUESTIONS = FIXTURES / "questions"
PLUGIN = FIXTURES / "questions-plugin.so"
KEYS_MAX = 1 << 21
MS = 1_000_000


def groups(row, *fields):
    """By key, or by its values if it has several."""
    found = {}
    for group in row["groups"]:
        key = tuple(group["key"].values())
        values = tuple(group[field] for field in ("calls", *fields))
        assert key not in found
        found[key] = values if fields else values[0]
    return {key if len(key) > 1 else key[0]: values for key, values in found.items()}


class Asking(Case):
    def row(self, mode, *words):
        report = self.report(mode, *words)
        self.assertEqual((report["missed"], report["dropped"], report["skipped"]), (0, 0, []))
        (row,) = report["functions"]
        return row


class Workloads(Asking):
    """Three processes of three threads, with timer signals, exceptions and jumps. Some end by SIGKILL."""

    def ask(self, mode, *words):
        seed = os.environ.get("QUESTIONS_SEED", len(self.id()))
        path = self.folder / "output"
        result = probe(mode, *words, "--format", "json", "-o", path, "--", QUESTIONS, "random", seed, 1000)
        self.assertEqual(result.returncode, 0, result.stderr)
        report = json.loads(path.read_text())
        self.assertEqual((report["missed"], report["dropped"], report["skipped"]), (0, 0, []))
        return {row["name"].partition("(")[0]: row for row in report["functions"]}, json.loads(result.stdout)

    def test_keys_sums_and_a_distribution(self):
        rows, books = self.ask("count", "item", "--by", "key,name", "--sum", "amount", "--hist", "key")
        row = rows["item"]
        wanted = {(i - 150, "n" * (i % 37) + str(i)): tuple(tally) for i, tally in enumerate(books["by_key"])}
        self.assertEqual(groups(row, "sum"), wanted)
        counts = [group["calls"] for group in row["groups"]]
        self.assertEqual(counts, sorted(counts, reverse=True))
        self.assertEqual([row["calls"], row["sum"]], [sum(column) for column in zip(*books["by_key"])])
        self.assertEqual((row["hist"]["min"], row["hist"]["max"], row["ungrouped"]), (-150, 149, 0))
        self.assertEqual(sum(bucket["calls"] for bucket in row["hist"]["buckets"]), row["calls"])
        for bucket in row["hist"]["buckets"]:
            within = [calls for (key, _), (calls, _) in wanted.items() if bucket["from"] <= key < bucket["to"]]
            self.assertEqual(bucket["calls"], sum(within))

    def test_signal_handlers_that_interrupt_hits(self):
        rows, books = self.ask("latency", "ticked", "item", "--by", "key")
        self.assertEqual(groups(rows["item"]), {i - 150: calls for i, (calls, _) in enumerate(books["by_key"])})
        ticks = range(1, books["ticks"] + 1)
        self.assertEqual(groups(rows["ticked"]), {key: sum(tick % 3 == key for tick in ticks) for key in range(3)})

    def test_values_from_the_entry_meet_those_from_the_return(self):
        for mode in ("count", "latency"):
            rows, books = self.ask(mode, "serve", "--by", "retval,req->tenant")
            wanted = {
                (outcome, f"tenant {tenant}"): calls
                for tenant, served in enumerate(books["served"])
                for outcome, calls in zip((0, 1, 2, None), served)
            }
            self.assertEqual(groups(rows["serve"]), wanted)
            self.assertEqual(rows["serve"]["calls"], sum(wanted.values()))

    def test_calls_go_to_the_innermost_open_call(self):
        rows, books = self.ask("count", "item", "--under", "serve", "--by", "req->tenant", "--sum", "share")
        wanted = {f"tenant {i}": (calls, total / 4) for i, (calls, total) in enumerate(books["by_tenant"])}
        self.assertEqual(groups(rows["item"], "sum"), wanted)

    def test_pairs_across_threads(self):
        rows, books = self.ask("latency", "begin", "--until", "finish", "--match", "id=id", "--by", "name")
        self.assertEqual(groups(rows["begin"]), {f"tenant {i}": pairs for i, pairs in enumerate(books["pairs"])})
        self.assertEqual(rows["begin"]["calls"], sum(books["pairs"]))
        self.assertEqual(rows["begin"]["unfinished"], books["unpaired"])

    def test_pairs_of_markers_on_one_thread(self):
        targets = ["usdt:questions:opened(tenant:s32)", "--until", "usdt:questions:closed"]
        rows, books = self.ask("latency", *targets, "--by", "tenant", "--if", "tenant != 2")
        (row,) = rows.values()
        self.assertEqual(groups(row), {i: sum(served) for i, served in enumerate(books["served"]) if i != 2})
        self.assertEqual(row["unfinished"], 0)

    def test_markers_match_by_their_own_arguments(self):
        targets = ["usdt:questions:opened", "--until", "usdt:questions:closed"]
        rows, books = self.ask("latency", *targets, "--match", "arg0=arg1")
        (row,) = rows.values()
        self.assertEqual((row["calls"], row["unfinished"]), (sum(map(sum, books["served"])), 0))

    def test_one_plain_argument(self):
        for by, key in (("name", lambda i: "n" * (i % 37) + str(i)), ("(s16)key", lambda i: i - 150)):
            rows, books = self.ask("count", "item", "--by", by)
            self.assertEqual(groups(rows["item"]), {key(i): calls for i, (calls, _) in enumerate(books["by_key"])})


class Groups(Asking):
    def test_strings_are_compared_whole_and_sums_do_not_wrap(self):
        row = self.row("count", "item", "--by", "name", "--sum", "amount", "--", QUESTIONS, "edges")
        most, text = 2**63 - 1, "x" * 4095
        wanted = {
            text + "a": (1, str(most)),
            text + "b": (2, str(2 * most)),
            text + "a...": (2, str(2 * most)),
            None: (2, str(-(2**64))),
            "": (1, 0),
            '"\n\x1b\\xff': (1, -3),
        }
        self.assertEqual(groups(row, "sum"), wanted)
        self.assertEqual(row["sum"], str(5 * most - 2**64 - 3))

    def test_missing_values_are_marked(self):
        words = ["item", "--sum", "6 / key", "--hist", "name[0]", "--", QUESTIONS, "edges"]
        row = self.row("count", *words)
        self.assertEqual((row["calls"], row["sum"], row["sum_nulls"], row["hist"]["nulls"]), (9, 18, 5, 2))
        self.assertRegex(self.output("count", *words), r"(?s)5 had no value to add.*no value +2\n")

    def test_text_shows_the_top_groups(self):
        text = self.output("count", "item", "--by", "key", "--sum", "key", "--top", 1, "--", QUESTIONS, "edges")
        self.assertRegex(text, r"sum  function\n +9 +6  questions:item.*\n +5 +0    key=0\n +4    in 2 more groups")

    def test_a_line(self):
        lines = (SOURCE / "tests/fixtures/questions.cc").read_text().splitlines()
        line = lines.index("\tDTRACE_PROBE2(questions, closed, depth, tenant);") + 2
        words = [f"questions.cc:{line}", "--by", "tenant", "--format", "json"]
        result = probe("count", *words, "--", QUESTIONS, "random", 2, 20)
        wanted = {i: sum(served) for i, served in enumerate(json.loads(result.stdout)["served"])}
        self.assertEqual(groups(json.loads(result.stderr)["functions"][0]), wanted)

    def test_calls_past_the_limit_are_ungrouped(self):
        text = self.output("count", "item", "--by", "key", "--top", 1, "--", QUESTIONS, "keys", KEYS_MAX + 100, 1, 1)
        self.assertRegex(text, rf" {KEYS_MAX + 100}  questions:item")
        self.assertRegex(text, rf" in {KEYS_MAX - 1} more.*\n +100    ungrouped")

    def test_memory_follows_the_keys_and_not_the_workers(self):
        def peak_megabytes(workers):
            words = ["count", "item", "--by", "key", "-o", self.folder / "output", "--", QUESTIONS, "keys", 50000]
            with subprocess.Popen([str(word) for word in (PROBE, *words, workers, 1)]) as process:
                return os.wait4(process.pid, 0)[2].ru_maxrss / 1024

        self.assertLess(peak_megabytes(24), peak_megabytes(1) + 8)
        self.assertRegex((self.folder / "output").read_text(), " 50000  questions:item")

    def test_under_the_shim_each_process_has_its_own(self):
        environment = {**os.environ, "LD_PRELOAD": str(SHIM), "PROBE": "count item --by key --format json -o out"}
        run(QUESTIONS, "keys", 3, 2, 100, env=environment, cwd=self.folder)
        found = [groups(json.loads(path.read_text())["functions"][0]) for path in sorted(self.folder.iterdir())]
        self.assertEqual(found, [{}, *[{0: 100, 1: 100, 2: 100}] * 2])

    def test_what_has_no_meaning_is_refused(self):
        for words, message in [
            (["count", "serve", "--by", "*req"], "needs a number or a string, not request"),
            (["count", "item", "--sum", "name"], "needs a number"),
            (["count", "item", "--hist", "share"], "needs an integer"),
            (["count", "item", "--by", ",".join(f"key+{i}" for i in range(13))], "at most 12"),
            (["count", "item", "--under", "serve", "--by", "req->tennant"], "no member tennant"),
            (["count", "item", "--under", "serve", "--by", "nothing"], "nothing is unknown"),
            (["count", "item", "--under", "usdt:questions:opened"], "return"),
            (["count", "item", "--under", "serv"], "did you mean serve"),
            (["latency", "serve", "--until", "finish", "--by", "retval"], "only --match can use retval"),
            (["latency", "begin", "--until", "finish", "--match", "id"], "expected ="),
            (["latency", "begin", "--until", "finish", "--match", "id=name"], "can never equal"),
        ]:
            with self.subTest(words):
                self.assert_fails([*words, "--", QUESTIONS, "edges"], message)


class Under(Asking):
    def test_a_coroutine_is_under_its_own_calls(self):
        row = self.row("count", "ticked", "--under", "task", "--by", "number,key", "--", QUESTIONS, "coroutines")
        self.assertEqual(groups(row), {(0, 0): 1, (1, 1): 2})

    def test_a_forked_child_is_still_under_the_call(self):
        row = self.row("count", "ticked", "--under", "forks", "--by", "label,key", "--", QUESTIONS, "forks")
        self.assertEqual(groups(row), {("parent's", 0): 1, ("parent's", 1): 1})

    def test_a_target_that_is_loaded_later(self):
        words = ["--under", "plugged", "--by", "label,rounds", "--", QUESTIONS, "plugin", PLUGIN]
        self.assertEqual(groups(self.row("count", "ticked", *words)), {("one", 1): 1, ("three", 3): 3})

    def test_a_later_target_gives_its_keys_their_types(self):
        words = ["--under", "weighed", "--by", "size,weight,share", "--", QUESTIONS, "plugin", PLUGIN]
        wanted = {("SMALL", 1.5, 0.25): 1, ("LARGE", 3.5, 0.75): 1}
        self.assertEqual(groups(self.row("count", "ticked", *words)), wanted)

    def test_the_bits_of_a_later_float_are_not_added_up(self):
        result = probe("count", "ticked", "--under", "weighed", "--sum", "weight", "--", QUESTIONS, "plugin", PLUGIN)
        self.assertIn("weight is a floating-point number", result.stdout + result.stderr)
        self.assertNotRegex(result.stdout + result.stderr, r"\d{15}")

    def test_an_unknown_name_fails_where_only_a_child_or_a_plug_in_shows_it(self):
        command = [QUESTIONS, "plugin", PLUGIN]
        for words in (
            ["plugged", "--if", "ronds == 1", "--", *command],
            ["questions-plugin:plugg*", "--by", "ronds", "--", *command],
            ["ticked", "--by", "ronds", "--", "env", *command],
        ):
            with self.subTest(words):
                self.assert_fails(["count", *words], "ronds")

    def test_a_later_refusal_leaves_the_status_alone_if_something_was_counted(self):
        words = ["ticked", "plugged", "--if", "key >= 0", "--", QUESTIONS, "plugin", PLUGIN]
        self.assertEqual([row["name"] for row in self.report("count", *words)["skipped"]], ["plugged"])

    def test_no_call_is_under_itself(self):
        self.assertEqual(self.row("count", "task", "--under", "task", "--", QUESTIONS, "coroutines")["calls"], 0)

    def test_the_other_subcommands(self):
        words = ["ticked", "--under", "task", "--if", "number == 1"]
        command = ["--", QUESTIONS, "coroutines"]
        traced = self.trace(*words, "--show", "number", *command)
        self.assertEqual([call["args"] for call in traced], [{"key": 1, "number": 1}] * 2)
        self.assertEqual(self.row("latency", *words, *command)["calls"], 2)
        self.assertEqual(self.row("inject", *words, "--return", 0, *command)["injected"], 2)
        stacks = self.report("stacks", *words, "--sum", "number + 2", *command)["stacks"]
        self.assertEqual([stack["sum"] for stack in stacks], [6])
        probe("record", *words, "-o", self.folder / "recording", *command)
        recorded = json.loads(probe("report", self.folder / "recording", "--format", "json").stdout)
        self.assertEqual([function["calls"] for function in recorded["functions"]], [2])


class Names(Asking):
    def test_the_caller_inside_a_function(self):
        lines = (SOURCE / "tests/fixtures/questions.cc").read_text().splitlines()
        line = 1 + next(i for i, text in enumerate(lines) if text.endswith("the line of marked()"))
        callers = {"usdt:questions:marked": "main", f"questions.cc:{line}": "main", "within": "marked"}
        for target, caller in callers.items():
            row = self.row("count", target, "--by", "caller", "--", QUESTIONS, "marked")
            self.assertEqual([name.partition("(")[0] for name in groups(row)], [caller], target)

    def test_the_strings_of_an_array_in_libc(self):
        row = self.row("count", "execve", "--by", "argv[1]", "--", "sh", "-c", "/bin/true one; /bin/true one; :")
        self.assertEqual(groups(row), {"one": 2})

    def test_errors_say_what_to_type(self):
        self.assert_fails(["latency", "usdt:questions:marked", "--", QUESTIONS, "marked"], "--until TARGET")
        self.assert_fails(["count", "give", "--by", "", "--", QUESTIONS, "marked"], "--by needs an expression")

    def test_a_field_of_a_spec_is_read_again_after_the_call(self):
        words = ["give(p:ptr, x:s64=[p], y:u8=x)", "--by", "x,after(x),after(y)", "--", QUESTIONS, "marked"]
        self.assertEqual(groups(self.row("count", *words)), {(7, 42, 42): 1})


class Pairs(Asking):
    def test_a_signal_handler_ends_the_pairs_of_the_code_that_it_interrupts(self):
        row = self.row("latency", "begin", "--until", "finish", "--by", "id", "--", QUESTIONS, "interrupted", 500000)
        self.assertEqual((groups(row), row["unfinished"]), ({0: 500000, 1: 500000}, 0))

    def test_pairs_nest_on_their_thread(self):
        row = self.row("latency", "begin", "--until", "finish", "--by", "name", "--", QUESTIONS, "nested")
        self.assertEqual((groups(row), row["unfinished"]), ({"outer": 1, "inner": 1, "many": 1}, 20000))
        self.assertGreater(groups(row, "total_ns")["outer"][1], 19 * MS)

    def test_the_end_of_a_rejected_start_ends_no_other(self):
        row = self.row("latency", "begin", "--until", "finish", "--if", "id == 1", "--", QUESTIONS, "nested")
        self.assertEqual((row["calls"], row["unfinished"]), (1, 0))
        self.assertGreater(row["total_ns"], 19 * MS)

    def test_strings_match_and_the_duration_filters(self):
        words = ["begin", "--until", "finish", "--match", "name=name", "--by", "id"]
        row = self.row("latency", *words, "--", QUESTIONS, "nested")
        self.assertEqual((groups(row), row["unfinished"]), ({1: 1, 2: 1, 3: 1, 9: 1}, 19999))
        words += ["--if", "duration > 19ms && id == 1 || duration > 1000s"]
        row = self.row("latency", *words, "--", QUESTIONS, "nested")
        self.assertEqual((groups(row), row["unfinished"]), ({1: 1}, 19999))

    def test_floating_point_at_the_end_leaves_its_registers_alone(self):
        words = ["begin", "--until", "finish", "--sum", "id * 1.5", "--if", "duration * 1.5 >= 0"]
        self.assertEqual(self.row("latency", *words, "--", QUESTIONS, "nested")["sum"], 9)

    def test_a_result_can_be_matched(self):
        words = ["nap", "--until", "nap", "--match", "retval=ms", "--if", "ms == 0"]
        row = self.row("latency", *words, "--", QUESTIONS, "naps")
        self.assertEqual((row["calls"], row["unfinished"]), (199, 1))

    def test_a_running_process_has_slowest_calls_under_another(self):
        server = self.start(QUESTIONS, "server")
        server.stdout.readline()
        words = ["finish", "--under", "respond", "--by", "ticket", "--slowest", 5, "--format", "json", "-o", "-"]
        session = self.start(PROBE, "latency", *words, "-i", "0.02", "-p", server.pid)
        session.stdout.readline()
        for number in (7, 7, 8):
            print(number, file=server.stdin, flush=True)
            server.stdout.readline()
        session.send_signal(signal.SIGINT)
        report = json.loads(session.stdout.readlines()[-1])
        self.assertEqual([it["name"] for it in report["inexact"]], ["respond"])
        (row,) = report["functions"]
        self.assertEqual(groups(row), {7: 2, 8: 1})
        self.assertEqual(sorted(call["args"]["id"] for call in row["slowest"]), [6, 6, 7])
        self.assertRegex(" ".join(row["slowest"][0]["stack"]), r"^finish\S* respond")

    def test_each_attach_starts_afresh(self):
        server = self.start(QUESTIONS, "server")
        server.stdout.readline()
        for first in (1, 5):
            words = ["begin", "--until", "finish", "--match", "id=id", "--by", "id", "--format", "json", "-o", "-"]
            session = self.start(PROBE, "latency", *words, "-i", "0.02", "-p", server.pid)
            session.stdout.readline()
            for number in range(first, first + 4):
                print(number, file=server.stdin, flush=True)
                server.stdout.readline()
            session.stdout.readline()
            session.send_signal(signal.SIGINT)
            (row,) = json.loads(session.stdout.readlines()[-1])["functions"]
            self.assertEqual((groups(row), row["unfinished"]), (dict.fromkeys(range(first, first + 3), 1), 1))
            self.assertEqual(session.wait(), 0)


class Slowest(Asking):
    def test_values_and_stacks_of_all_threads(self):
        row = self.row("latency", "nap", "--slowest", 2, "--if", 'label != "short"', "--", QUESTIONS, "naps")
        calls = {call["args"]["label"]: call for call in row["slowest"]}
        self.assertEqual(row["slowest"][0]["duration_ns"], row["max_ns"])
        self.assertEqual((calls["other"]["args"]["ms"], calls["other"]["retval"]), (60, 120))
        self.assertNotEqual(calls["other"]["tid"], calls["other"]["pid"])
        # Only libc's debug symbols name start_thread().
        self.assertRegex(calls["other"]["stack"][-2], r"^(start_thread|libc\.so\.6:0x\w+)$")
        self.assertTrue(calls["thrown"]["unfinished"])
        self.assertRegex(" ".join(calls["thrown"]["stack"][:2]), r"^nap\S* run_naps")

    def test_the_slowest_are_kept_from_many(self):
        words = ["latency", "nap", "--by", "label", "--slowest"]
        row = self.row(*words, 1000, "--", QUESTIONS, "naps")
        self.assertEqual(len(row["slowest"]), 202)
        row = self.row(*words, 3, "--", QUESTIONS, "naps")
        longest = sorted((group["max_ns"] for group in row["groups"]), reverse=True)
        times = [call["duration_ns"] for call in row["slowest"]]
        self.assertEqual((len(times), times[0]), (3, longest[0]))
        self.assertTrue(all(time >= least for time, least in zip(times, longest)))

    def test_a_pair_has_the_stack_of_its_start(self):
        words = ["begin", "--until", "finish", "--slowest", 1, "--if", "id == 1", "--", QUESTIONS, "nested"]
        (call,) = self.row("latency", *words)["slowest"]
        self.assertEqual(call["args"], {"id": 1, "name": "outer"})
        self.assertRegex(" ".join(call["stack"]), r"^begin\S* run_nested")


if __name__ == "__main__":
    unittest.main()
