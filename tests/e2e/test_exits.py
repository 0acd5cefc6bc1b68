"""Returns that are seen at a function's exits, and the protections that our objects are fit for."""

import platform
import re
import unittest

from harness import BUILD, FIXTURES, LIBRARY, SHIM, Case, calls, probe, program, run

EXITS = BUILD / "tests/test_exits"
MUSL = FIXTURES / "portable-musl"
SHADOW_STACK = BUILD / "tests/test_x86_64_shadow_stack"

PROGRAM = r"""
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <unistd.h>

static void *volatile caller;
static jmp_buf back;
#define READER extern "C" __attribute__((noinline)) long
#define READ caller = __builtin_return_address(0)

READER sleeps(long a) { usleep(20000); return a + 1; }
READER passes_on(long a) { READ; return sleeps(a * 2); }
READER leaves(long how) { READ; if (how == 1) throw 1; if (how == 2) longjmp(back, 1); return how; }
READER around(long how) { READ; long result = leaves(how); READ; return result; }
READER waits() { READ; return getchar() + (caller != 0); }

int main(int argc, char **)
{
    while (argc > 1 && puts("ready") && !fflush(stdout))
        if (waits() < 1)
            return 0;
    try { around(1); } catch (int) {}
    if (!setjmp(back))
        around(2);
    long sum = around(3) + passes_on(2);
    printf("%ld %d %d\n", sum, !!dlsym(RTLD_NEXT, "puts"), !!dlopen("$ORIGIN/beside.so", RTLD_NOW));
}
"""

BY_POINTER = r"""
#include <cstdio>
#include <dlfcn.h>

typedef void *reader();
extern "C" __attribute__((noipa)) void *passes(reader *next) { return next(); }
extern "C" __attribute__((noipa)) void *passes_never(reader *next) { return next(); }

int main(int, char **argv)
{
    Dl_info caller;
    printf("%s", dladdr(passes((reader *)dlsym(dlopen(argv[1], RTLD_NOW), "who_called")), &caller)
                     ? caller.dli_fname : "nobody");
}
"""

CYCLE = r"""
#define PLAIN extern "C" __attribute__((noipa)) long
static void *volatile caller;
PLAIN pong(long n);
PLAIN work() { return 0; }
PLAIN ping(long n) { READ; return n ? pong(n - 1) : 0; }
PLAIN pong(long n) { READ; return work() + n ? ping(n - 1) : 0; }
int main() { return ping(4) + work(); }
"""

OCAML = """
let[@inline never] rec make n = if n = 0 then [] else string_of_int n :: make (n - 1)
let[@inline never] rec spin n sum = if n = 0 then sum else spin (n - 1) (sum + n)
let[@inline never] fails n = if n mod 2 = 0 then raise Not_found else n
let[@inline never] passes n = fails (n + 1)
let () =
  for _ = 1 to 20 do ignore (Sys.opaque_identity (make 5000)) done;
  for n = 1 to 10 do try ignore (Sys.opaque_identity (passes n)) with Not_found -> () done;
  print_int (spin 100 0 + spin 10 0)
"""

POSES_AS_OCAML_5 = """
void caml_start_program(void) {}
void caml_call_realloc_stack(void) {}
void camlMain__code_begin(void) {}
void camlMain__work(void) {}
void camlMain__code_end(void) {}
void caml_alloc(void) {}
int main(void) { caml_alloc(); return 0; }
"""


def rows(report):
    return {re.sub(r"^caml\w*?(__|\.)|_\d+$", "", row["name"]): row for row in report["functions"]}


class Exits(Case):
    def build(self, *flags, source=PROGRAM):
        (self.folder / "main.cc").write_text(source)
        compiler = program("g++")
        for words in (["-shared", "-xc", "/dev/null", "-o", "beside.so"], ["-O2", *flags, "main.cc", "-o", "main"]):
            built = run(compiler, *words, cwd=self.folder)
            self.assertEqual(built.returncode, 0, built.stderr)
        return self.folder / "main"

    def test_every_subcommand_sees_them(self):
        main = self.build()
        result = probe("latency", "dlopen", "dlsym", "--", main)
        self.assertEqual(result.stdout, "8 1 1\n")
        self.assertRegex(result.stderr, r"(?s) 1 .*:dlopen\n.* 1 .*:dlsym\n")

        report = self.report("latency", "passes_on", "around", "leaves", "--", main)
        timed = rows(report)
        self.assertEqual({name: (row["calls"], row["unfinished"]) for name, row in timed.items()},
                         {"passes_on": (1, 0), "around": (3, 2), "leaves": (3, 2)})
        self.assertGreaterEqual(timed["passes_on"]["total_ns"], 20_000_000)
        self.assertEqual(report["missed"], 0)

        self.assertRegex(self.output("trace", "passes_on(a:s64) -> s64", "--", main), r"passes_on\(a=2\) = 5\n")
        self.assertEqual(probe("inject", "--return", "40", "passes_on", "--", main).stdout, "43 1 1\n")

    @unittest.skipUnless(MUSL.exists(), "musl's development files were missing")
    def test_musls_dlsym_is_timed_and_knows_its_caller(self):
        """It goes on in code that has no name or unwind table. The plugin checks what RTLD_NEXT finds."""
        plugin = FIXTURES / "portable-next-plugin.so"
        command = ("--", MUSL, "load", plugin)
        environment = {"LD_PRELOAD": str(plugin)}
        report = self.report("latency", "libc:dlsym", *command, env=environment)
        (row,) = report["functions"]
        self.assertEqual((row["calls"], row["unfinished"], row["untimed"], report["missed"]), (3, 0, 0, 0))
        lines = self.output("trace", "libc:dlsym(library:ptr, name:str) -> u64", *command, env=environment)
        self.assertEqual([(name, result != "0") for name, result in re.findall(r'"(\w+)"\) = (\d+)', lines)],
                         [("plugged", True), ("plugged", False), ("puts", True)])

    def test_an_exception_is_seen_through_a_linked_in_unwinder(self):
        (row,) = self.report("latency", "around", "--", self.build("-static-libgcc", "-static-libstdc++"))["functions"]
        self.assertEqual((row["calls"], row["unfinished"], row["untimed"]), (3, 2, 0))

    @unittest.skipIf(platform.machine() == "ppc64le", "gcc makes no tail call through a pointer there")
    def test_a_reader_behind_a_pointer_is_guarded_or_the_row_marked(self):
        main = self.build(source=BY_POINTER)
        small, large = FIXTURES / "reader-3mb.so", FIXTURES / "reader-9mb.so"
        result = probe("latency", "passes", "--", main, small)
        self.assertEqual(result.stdout, str(main))
        self.assertRegex(result.stderr, r" 1 .*:passes\n")
        self.assertNotRegex(result.stderr, "inexact|missed|unfinished")
        (doubt,) = self.report("latency", "main:pass*", "main", "--", main, large)["inexact"]
        self.assertEqual(doubt["name"], "passes")
        self.assertIn("too large to search", doubt["reason"])
        # Without a call, no stub comes anywhere.
        self.assertEqual(re.findall(r"(\w+) may be inexact", probe("trace", "main:pass*", "--", main, large).stderr),
                         ["passes"])

    def test_timing_the_loader_searches_no_library(self):
        """The search would count toward the time of dlopen(). It shows by giving up on a large library."""
        command = ("--", self.build(source=BY_POINTER), FIXTURES / "reader-9mb.so")
        report = self.report("latency", "libc:dlopen", "libc:dlsym", *command)
        self.assertEqual((calls(report)["dlopen"], report.get("inexact")), (1, None))

    def test_a_cycle_of_tail_calls_is_named_as_the_cause(self):
        for reading in "", "caller = __builtin_return_address(0)":
            main = self.build(f"-DREAD={reading}", source=CYCLE)
            report = self.report("latency", "ping", "pong", "work", "--", main)
            self.assertEqual([doubt["name"] for doubt in report["inexact"] if "cycle of tail calls" in doubt["reason"]],
                             ["ping", "pong"])
            self.assertEqual(re.findall(r"ping\(.*", self.output("trace", "ping(n:s64) -> s64", "--", main)),
                             ["ping(n=2)", "ping(n=0)", "ping(n=4) = 0"])
            self.assertEqual(calls(self.report("count", "work", "--under", "ping", "--", main)), {"work": 2})

    def test_under_is_marked_where_an_exception_may_leave_it_unseen(self):
        def doubted(under, *flags):
            main = self.build("-rdynamic", *flags)
            report = self.report("count", "sleeps", "--under", under, "--", main)
            return [doubt["name"] for doubt in report.get("inexact", ())], calls(report)["sleeps"]

        own = "-static-libgcc", "-static-libstdc++", "-Wl,--exclude-libs,ALL"
        self.assertEqual(doubted("around", "-s"), ([], 0))
        self.assertEqual(doubted("around", *own), ([], 0))
        self.assertEqual(doubted("around", *own, "-s")[0], ["around"])

    def test_list_shows_the_choice(self):
        targets = [f"{EXITS}:{name}" for name in ("adds", "plain", "runs_on")]
        listed = rows(self.report("list", *targets))
        self.assertEqual({name: row["returns"] for name, row in listed.items()},
                         {"adds": "exits", "plain": "trampoline", "runs_on": "refused"})
        self.assertIn("runs on into", listed["runs_on"]["returns_reason"])
        self.assertIn("returns: at its exits", self.output("list", "dlopen", "--", "true"))
        self.assert_fails(["latency", "runs_on", "--", EXITS, "no_test"], "its exits cannot all be found")

    def test_a_running_process_is_left_while_a_call_is_open(self):
        process = self.start(self.build(), "wait")
        self.assertEqual(process.stdout.readline(), "ready\n")
        tool = self.start(BUILD / "src/cli/probe", "trace", "-n", "2", "waits() -> s64", "-p", process.pid)
        while tool.poll() is None:
            process.stdin.write("A")
            process.stdin.flush()
            self.assertEqual(process.stdout.readline(), "ready\n")
        output = "".join(tool.communicate())
        self.assertEqual((tool.returncode, output.count("waits() = 66")), (0, 2), output)
        process.communicate()
        self.assertEqual(process.returncode, 0)

    def test_ocaml_5_is_refused(self):
        """Its symbols tell it, so a program in C can stand for one."""
        (self.folder / "poses.c").write_text(POSES_AS_OCAML_5)
        built = run(program("gcc"), "-fno-toplevel-reorder", "poses.c", "-o", "poses", cwd=self.folder)
        self.assertEqual(built.returncode, 0, built.stderr)
        self.assert_fails(["count", "camlMain__work", "--", self.folder / "poses"], "no room for a hit")
        self.assertEqual(calls(self.report("latency", "caml_alloc", "--", self.folder / "poses")), {"caml_alloc": 1})

    def test_ocaml_is_timed(self):
        if not run(program("ocamlopt"), "-version").stdout.startswith("4."):
            self.skipTest("this is not OCaml 4")
        (self.folder / "lists.ml").write_text(OCAML)
        built = run(program("ocamlopt"), "lists.ml", "-o", "lists", cwd=self.folder)
        self.assertEqual(built.returncode, 0, built.stderr)
        lists = self.folder / "lists"
        result = probe("latency", "*", "--", lists)
        self.assertEqual(result.stdout, "5105")
        self.assertRegex(result.stderr, "fails.* may be inexact: .*OCaml's exceptions")
        self.assertNotIn("coroutines", result.stderr)
        names = ("make", "spin", "fails", "passes")
        report = self.report("latency", *(f"camlLists*{name}_*" for name in names), "--", lists)
        self.assertEqual({name: row["calls"] for name, row in rows(report).items()},
                         {"make": 20 * 5001, "spin": 2, "fails": 5, "passes": 5})
        self.assertEqual([rows(report)[name]["unfinished"] for name in names], [0, 0, 5, 5])
        under = probe("count", "caml_alloc_string", "--under", "camlLists*fails*", "--", lists)
        self.assertIn("--under cannot tell", under.stderr)
        under = probe("count", "caml_alloc_string", "--under", "caml_format_int", "--", lists)
        self.assertIn("caml_format_int may be inexact: an exception", under.stderr)
        self.assertEqual(report["missed"], 0)


class Protections(Case):
    def features(self, path):
        notes = run(program("readelf"), "--notes", path, env={"LC_ALL": "C"}).stdout
        return set(re.findall(r"\w+", "".join(re.findall(r"(?:x86|AArch64) feature: (.*)", notes))))

    @unittest.skipUnless(platform.machine() in ("x86_64", "aarch64"), "the ISA has no such notes")
    def test_our_objects_are_marked(self):
        """A module has landing pads only if the system's files that go into it have them too."""
        is_x86 = platform.machine() == "x86_64"
        pads = {"IBT"} if is_x86 else {"BTI"}
        always = {"SHSTK"} if is_x86 else set()
        objects = [path for part in ("agent", "base", "core") for path in (BUILD / "src" / part).glob("*.p/*.o")]
        self.assertGreater(len(objects), 100)
        notes = run(program("readelf"), "--notes", *objects, env={"LC_ALL": "C"}).stdout.split("\nFile: ")[1:]
        for note in notes:
            self.assertRegex(note, "IBT, SHSTK" if is_x86 else "BTI")
        libgcc = run(program("cc"), "-print-libgcc-file-name").stdout.strip()
        has_pads = pads <= set(re.findall(r"\w+", run(program("readelf"), "--notes", libgcc).stdout))
        self.assertLessEqual(always | (pads if has_pads else set()), self.features(SHIM))
        self.assertLessEqual(always, self.features(LIBRARY))

    @unittest.skipUnless(platform.machine() == "x86_64", "the model is of x86_64")
    def test_the_agent_is_fit_in_the_model(self):
        for mode in "count", "latency", "trace":
            words = [mode, "-o", self.folder / "output", "subject_*", "reads_caller", "leads_to_reader"]
            result = probe(*words, "--", SHADOW_STACK, "the_subjects_are_fit")
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
            if "SKIPPED" not in result.stdout + result.stderr:
                self.assertIn("reads_caller", (self.folder / "output").read_text())
