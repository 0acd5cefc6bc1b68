"""Targets by source: inlined copies, lines, and the places where DWARF may be kept."""

import http.server
import os
import re
import shutil
import threading
import unittest

from harness import Case, calls, probe, program, run

# The counts come from argc, so that no compiler knows them.
WORK = r"""
#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
volatile long total;

INLINE void audit(long amount)
{
    total = amount; // in_audit
}
inline __attribute__((always_inline)) void both(long amount) { total = amount + 1; } // in_both
extern inline void both(long amount);
void (*volatile through_pointer)(long) = both;

KEEP void leaf(long value) { total = value; }

KEEP void serve(long id)
{ // opening
    audit(id); // only_inlines
    if (id % 4 == 0) {
        leaf(id); leaf(total); // two_statements
        audit(-id);
    }
    // blank
    both(id);
    through_pointer(id);
}

int main(int count, char **words)
{
    (void)words;
    for (long id = 0; id < count * 100; id++) // loop
        serve(id); // body
    return 0;
}
"""

OPTIMISED = r"""
#include <stdio.h>
volatile long total;
static inline void step(long n)
{
    total = n; // in_step
}
static inline long square(long n)
{
    return n * n;
}
static __attribute__((noinline)) void scale(int by, long n) { total = by * n; }
void halved(long n)
{
    if (__builtin_expect(n % 10, 1))
        return;
    for (int i = 0; i < n; i++)
        fprintf(stdout, "%d %ld %ld\n", i, total, n), fflush(stdout), fputs("a\n", stdout), total++;
    fprintf(stdout, "%ld %ld\n", total, n), fflush(stdout), fprintf(stdout, "%ld %ld\n", n, total);
}
#define DEFINE(name) static inline void name(long n) { total = n; total = n + 1; total = n + 2; }
DEFINE(from_macro)
int main(int count, char **words)
{
    for (long n = 0; n < count * 50; n++) {
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++)
            step(n + i);
        total = square(n) + square(n + count);
        scale(3, n);
        halved(n);
        halved(n + 1);
        from_macro(n);
    }
    return !words;
}
"""

CLASSES = r"""
#define INLINE inline __attribute__((always_inline))
volatile long total;
namespace shop {
struct cart { INLINE void add(long n) { total = n; } };
struct shelf { INLINE void add(long n) { total = -n; } };
template <typename T> static INLINE void put(T n) { total = n + sizeof n; }
}
int main(int count, char **)
{
    for (long n = 0; n < count * 10; n++) {
        shop::cart().add(n);
        if (n % 2)
            shop::shelf().add(n);
        shop::put(n);
        shop::put(char(n));
    }
}
"""

LOADER = r"""
#include <dlfcn.h>
int main(int count, char **words)
{
    void (*serve)(long) = (void (*)(long))dlsym(dlopen(words[count - 1], RTLD_NOW), "serve");
    for (long id = 0; id < 100; id++)
        serve(id);
}
"""


def line(mark, text=WORK, file="work.c"):
    number = next(number for number, words in enumerate(text.splitlines(), 1) if words.endswith(f"// {mark}"))
    return f"{file}:{number}"


class SourceCase(Case):
    def tool(self, name, *words):
        result = run(program(name), *words, cwd=self.folder)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def build(self, *flags, compiler="gcc", text=WORK, file="src/work.c", name="app"):
        (self.folder / file).parent.mkdir(exist_ok=True)
        (self.folder / file).write_text(text)
        self.tool(compiler, "-g", "-O2", *flags, file, "-o", name)
        return self.folder / name

    def assert_counts(self, expected, *command, **options):
        report = self.report("count", *expected, "--", *command, **options)
        self.assertEqual(calls(report), expected)
        self.assertEqual(len(report["functions"]), len(expected))
        self.assertEqual(report["skipped"], [])
        return report

    def assert_has_source(self, app, **options):
        self.assert_counts({"audit": 125, line("two_statements"): 25}, app, **options)


class Copies(SourceCase):
    def test_each_call_and_pass_counts_once(self):
        functions = {"audit": 125, "both": 200, "serve": 100}
        passes = {"in_audit": 125, "in_both": 200, "opening": 100, "only_inlines": 100, "two_statements": 25}
        lines = {line(mark): count for mark, count in {**passes, "loop": 1, "body": 100}.items()}
        for compiler in ["gcc", "clang"]:
            for level in ["-O0", "-O2"]:
                for version in ["-gdwarf-4", "-gdwarf-5"]:
                    with self.subTest(compiler=compiler, level=level, version=version):
                        report = self.assert_counts(functions | lines, self.build(level, version, compiler=compiler))
                        self.assertEqual("inexact" in report, (compiler, level) == ("clang", "-O2"))

    def test_a_stack_starts_with_the_function_that_holds_the_copy(self):
        expected = {
            ("audit", "serve", "main"): 125,
            (line("opening"), "serve", "main"): 100,
            (line("two_statements"), "serve", "main"): 25,
        }
        app = self.build()
        for frames, count in expected.items():
            stacks = self.report("stacks", frames[0], "--", app)["stacks"]
            self.assertEqual([(tuple(it["frames"][: len(frames)]), it["calls"]) for it in stacks], [(frames, count)])
        # Its real entry is reached by a tail call.
        callers = {it["frames"][1]: it["calls"] for it in self.report("stacks", "both", "--", app)["stacks"]}
        self.assertEqual(callers, {"serve": 100, "main": 100})

    def test_a_value_that_the_compiler_dropped_is_explained_once(self):
        text = """volatile long total;
            static __attribute__((noinline)) long unused_result(long n) { total = n; return total + 1; }
            __attribute__((noinline)) void whole(long n) { total = n; }
            int main(int count, char **words) { unused_result(count); unused_result(total); whole(count); }"""
        app = self.build(text=text)
        shown = probe("trace", "unused_result", "--", app).stderr
        self.assertEqual((shown.count("= ?"), shown.count("missing, first in app:unused_result")), (2, 1))
        self.assertNotIn("missing", probe("trace", "whole", "--", app).stderr)

    def test_a_class_with_no_members_is_not_missing(self):
        text = """struct Base {}; struct Tag : Base {};
            int tagged(Tag tag, int n) { return n; }
            int main() { return tagged(Tag(), 0); }"""
        app = self.build("-O0", compiler="g++", text=text, file="tags.cc")
        self.assertRegex(probe("trace", "tagged", "--", app).stderr, r"tagged\(tag=\{\.\.\.\}, n=0\) = 0\n$")

    def test_unrolled_merged_cloned_and_split_functions(self):
        expected = {"step": 200, "square": 100, "scale": 50, "halved": 100, "from_macro": 50}
        app = self.build(text=OPTIMISED)
        self.assertNotIn("inexact", self.assert_counts(expected, app))
        self.assert_counts({line("in_step", OPTIMISED): 200}, app)

    def test_a_copy_that_starts_with_a_loop_is_right_or_marked(self):
        text = """volatile long left;
            static inline __attribute__((always_inline)) void drain(void) { do left--; while (left > 0); }
            int main(void) { left = 9; drain(); }"""
        for compiler, level in [("gcc", "-Os"), ("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0")]:
            report = self.report("count", "drain", "--", self.build(level, compiler=compiler, text=text))
            self.assertTrue(calls(report) == {"drain": 1} or report["inexact"][0]["name"] == "drain")

    def test_the_filler_before_a_loop_starts_only_a_copy_that_has_the_loop(self):
        text = """volatile long total;
            __attribute__((noinline)) void leaf(long n) { total = n; }
            static inline void store(long n) { total = n; }
            static inline void drain(long n) { do leaf(n); while (--n > 0); }
            __attribute__((noinline)) void fill(long count) {
                for (long n = 0; n < count; n++) {
                    store(n); // first
                    leaf(n);
                }
            }
            __attribute__((noinline)) void empty(long n) { drain(n); }
            static inline void mark(void) { __asm__ volatile("nop"); }
            __attribute__((noinline)) void marks(long count) { for (long n = 0; n < count; n++) mark(), leaf(n); }
            int main(int count, char **words) { fill(count * 10); empty(count * 5); marks(count * 7); }"""
        app = self.build("-falign-loops=64", compiler="clang", text=text)
        self.assert_counts({"store": 10, line("first", text): 10, "drain": 1, "mark": 7}, app)

    def test_a_deduced_void_result_leaves_the_parameters_in_place(self):
        text = """struct Box { auto put(int n); auto get(int n); int held; };
            auto Box::put(int n) { held = n; }
            auto Box::get(int n) { return held + n * 0.5; }
            int main() { Box box; box.put(3); box.get(1); }"""
        for compiler in ["g++", "clang++"]:
            events = self.trace("Box::*", "--", self.build("-O0", compiler=compiler, text=text, file="box.cc"))
            self.assertEqual([(event["args"]["n"], event["retval"]) for event in events], [(3, None), (1, 3.5)])

    def test_strings_of_the_old_abi(self):
        text = r"""#include <string>
            std::string join(std::string head, const std::string &tail) { return head + tail; }
            int main() { join("", std::string("a\0b", 3)); }"""
        app = self.build("-O0", "-D_GLIBCXX_USE_CXX11_ABI=0", compiler="g++", text=text, file="join.cc")
        (event,) = self.trace("join", "--if", "tail.size == 3", "--", app)
        self.assertEqual((event["args"], event["retval"]), ({"head": "", "tail": "a\0b"}, "a\0b"))

    def test_qualified_names_and_templates(self):
        for compiler in ["g++", "clang++"]:
            with self.subTest(compiler=compiler):
                app = self.build(compiler=compiler, text=CLASSES, file="shop.cc")
                self.assert_counts({"shop::cart::add": 10, "shop::shelf::add": 5, "shop::put<char>": 10}, app)
                self.assertEqual(list(calls(self.report("count", "shop::put", "--", app)).values()), [10, 10])

    def test_a_library_that_is_loaded_later(self):
        library = self.build("-shared", "-fPIC", name="libwork.so")
        loader = self.build(text=LOADER, file="loader.c")
        self.assert_counts({"audit": 125, line("two_statements"): 25}, loader, library)

    def test_latency_says_what_it_could_not_time(self):
        app = self.build()
        rows = {row["name"]: row for row in self.report("latency", "both", "audit", "--", app)["functions"]}
        self.assertEqual((rows["both"]["calls"], rows["both"]["untimed"]), (100, 100))
        self.assertEqual((rows["audit"]["calls"], rows["audit"]["untimed"]), (0, 125))
        self.assertRegex(self.output("latency", "audit", "--if", "tid > 0", "--", app), r" 125 inlined")
        self.assert_fails(["latency", line("body"), "--", app], "a line has no return")

    def test_copies_with_no_return_are_listed_where_one_is_needed(self):
        app = self.build()
        report = self.report("count", "both", "--if", "duration >= 0", "--", app)
        self.assertEqual(calls(report), {"both": 100})
        self.assertEqual(report["skipped"][0]["reason"], "its inlined copies have no return")
        self.assert_fails(["inject", "audit", "--return", "0", "--", app], "have no return")

    def test_trace_shows_every_copy(self):
        events = self.trace("both", "--", self.build())
        self.assertEqual([event["name"] for event in events], ["both"] * 200)

    def test_each_copy_has_its_own_values(self):
        for compiler in ["gcc", "clang"]:
            for level in ["-O0", "-O2"]:
                with self.subTest(compiler=compiler, level=level):
                    app = self.build(level, compiler=compiler)
                    for target, condition, count in [("both", "amount < 10", 20), (line("body"), "id >= 90", 10)]:
                        report = self.report("count", target, "--if", condition, "--", app)
                        self.assertEqual(calls(report), {target: count})

    def test_list_shows_prototypes_lines_and_names(self):
        app = self.build("-O0")
        targets = [f"{app}:{name}" for name in ["audit", line("body"), "ser*"]]
        for command in [[], ["--", app]]:
            rows = self.report("list", *targets, *command)["functions"]
            self.assertEqual(
                [(row["name"], row["prototype"], row["line"], row["names"]) for row in rows],
                [
                    ("audit", "void audit(long int amount)", 6, ["amount"]),
                    (line("body"), "int main(int count, char **words)", 28, ["count", "words", "id"]),
                    ("serve", "void serve(long int id)", 16, ["id"]),
                ],
            )
            text = self.output("list", targets[0], *command)
            self.assertRegex(text, r"audit\n +void audit\(.*\) at .*src/work.c:6\n +names: amount\n")

    def test_a_path_matches_by_its_last_components(self):
        app = self.build()
        for file in ["src/work.c", "./src/work.c", f"{self.folder}/src/work.c"]:
            target = line("body", file=file)
            self.assertEqual(calls(self.report("count", f"app:{target}", "--", app)), {target: 100})
        for file in ["ork.c", "lib/work.c"]:
            self.assert_fails(["count", f"app:{line('body', file=file)}", "--", app], "comes from such a file")

    def test_a_line_that_cannot_be_probed_says_why(self):
        number = int(line("blank").split(":")[1])
        self.assert_fails(["count", f"app:{line('blank')}", "--", self.build()], f"the next is on line {number + 1}")
        self.assert_fails(["count", f"app:{line('body')}", "--", self.build("-g0")], "no debug information")
        self.assert_fails(["count", "work.c:0", "--", "true"], "no such line number")


class DebugFiles(SourceCase):
    def separate(self, *strip):
        self.tool("objcopy", "--only-keep-debug", "app", "app.debug")
        self.tool("objcopy", *strip, "app")

    def test_link_time_optimisation(self):
        self.assert_has_source(self.build("-flto"))

    def test_compressed(self):
        for kind in ["zlib", "zlib-gnu"]:
            self.assert_has_source(self.build(f"-gz={kind}"))

    def test_compressed_with_zstd(self):
        app = self.build()
        if run(program("objcopy"), "--compress-debug-sections=zstd", app).returncode:
            self.skipTest("these binutils lack zstd")
        self.assert_has_source(app)
        self.separate("--strip-all", "--add-gnu-debuglink=app.debug")
        self.assert_has_source(app)

    def test_debuglink(self):
        for strip in ["--strip-all", "--strip-debug"]:
            app = self.build("-gz")
            self.separate(strip, "--add-gnu-debuglink=app.debug")
            self.assert_has_source(app)

    def test_dwz(self):
        for shared in ["common.debug", self.folder / "common.debug"]:
            app = self.build()
            self.build("-O1", name="other")
            self.tool("dwz", "-m", shared, "app", "other")
            self.assert_has_source(app)
        (self.folder / "common.debug").unlink()
        self.assertIn("dwz", self.report("count", "both", "--", app)["inexact"][0]["reason"])

    def build_split(self, *flags, compiler="gcc"):
        self.build("-gsplit-dwarf", "-c", *flags, compiler=compiler, name="work.o")
        self.tool(compiler, "work.o", "-o", "app")
        return self.folder / "app"

    def test_split(self):
        for compiler in ["gcc", "clang"]:
            for flags in [["-gdwarf-4"], ["-gdwarf-5"], [f"-fdebug-prefix-map={self.folder}=."]]:
                with self.subTest(compiler=compiler, flags=flags):
                    self.assert_has_source(self.build_split(*flags, compiler=compiler))
        (self.folder / "work.dwo").unlink()
        self.assertIn(".dwo", self.report("count", "both", "--", self.folder / "app")["inexact"][0]["reason"])

    def test_a_pipe_in_the_place_of_a_split_file_is_not_waited_for(self):
        app = self.build_split()
        (self.folder / "work.dwo").unlink()
        os.mkfifo(self.folder / "work.dwo")
        self.assertIn(".dwo", self.report("count", "both", "--", app)["inexact"][0]["reason"])

    @unittest.skipUnless(os.geteuid() == 0, "it needs root")
    def test_a_split_file_is_read_only_if_the_process_could(self):
        app = self.build_split()
        self.folder.chmod(0o755)
        command = [program("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", app]
        for mode, count in [(0o644, 200), (0o600, 100)]:
            (self.folder / "work.dwo").chmod(mode)
            self.assertEqual(calls(self.report("count", "both", "--", *command)), {"both": count})

    def serve(self, root):
        """Returns the environment for a debuginfod server on loopback, and the paths that it is asked for."""
        asked = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                asked.append(self.path)

        server = http.server.HTTPServer(("127.0.0.1", 0), lambda *words: Handler(*words, directory=root))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment["DEBUGINFOD_URLS"] = f"http://127.0.0.1:{server.server_port}"
        environment["DEBUGINFOD_CACHE_PATH"] = str(self.folder / "cache")
        return environment, asked

    def test_debuginfod(self):
        program("debuginfod-find")
        app = self.build("-Wl,--build-id", text=OPTIMISED)
        self.separate("--strip-all")
        build_id = re.findall(r"Build ID: (\w+)", self.tool("readelf", "-n", "app"))[0]
        (self.folder / "buildid" / build_id).mkdir(parents=True)
        shutil.move(self.folder / "app.debug", self.folder / "buildid" / build_id / "debuginfo")
        environment, asked = self.serve(self.folder)
        self.assertEqual(probe("count", "malloc", "--", app, env=environment).returncode, 0)
        self.assertEqual(asked, [])
        self.assert_counts({"step": 200, "scale": 50, "halved": 100}, app, env=environment)
        self.assertEqual(asked, [f"/buildid/{build_id}/debuginfo"])


if __name__ == "__main__":
    unittest.main()
