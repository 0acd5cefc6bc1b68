"""How targets name Go's functions and lines, however the program was built, and what is refused."""

import struct
import unittest

from go_programs import EXTERNAL, FULL, STRIPPED, build, line_of, toolchains
from harness import LIBRARY, SOURCE, Case, calls, probe, program, run

LIBRARY_PATH = "example.com/fixtures/names/lib%2ev2"
CALLS = {
    "main.handle": 3,
    "main.(*Server).Serve": 5,
    "main.(*OldServer).Serve": 7,
    f"{LIBRARY_PATH}.(*Conn).Serve": 11,
    "main.Point.Sum": 17,
    "main.Map[...]": 19,
    "main.(*List[...]).Push": 23,
    "main.closures.func1": 31,
}


class Names(Case):
    def count(self, path, *targets):
        return self.report("count", *targets, "--", path)

    def changed(self, path, change):
        copy = self.folder / path.name
        copy.write_bytes(change(path.read_bytes()))
        copy.chmod(0o755)
        return copy

    def builds(self, go):
        yield "plain", build("names", go=go)
        yield "-s -w", build("names", *STRIPPED, go=go)
        linked = build("names", *EXTERNAL, go=go)
        yield "linked by gcc", linked
        self.assertEqual(run(program("strip"), linked, "-o", self.folder / "stripped").returncode, 0)
        yield "strip", self.folder / "stripped"
        yield "no sections", self.changed(linked, lambda image: image[:40] + bytes(8) + image[48:])
        if FULL:
            yield "PIE", build("names", "-buildmode=pie", go=go)
            yield "PIE by gcc", build("names", "-buildmode=pie", *EXTERNAL, go=go)
            yield "-trimpath", build("names", "-trimpath", go=go)

    def test_every_kind_of_build_has_the_same_names_and_lines(self):
        lines = {line_of("names", "handle"): 3, line_of("names", "branch"): 10, line_of("names", "inlined"): 28}
        for go in toolchains():
            for kind, path in self.builds(go):
                with self.subTest(kind, go=go):
                    self.assertEqual(calls(self.count(path, *CALLS, *lines)), CALLS | lines)

    def test_names_as_people_write_them(self):
        serve = f"{LIBRARY_PATH}.(*Conn).Serve"
        for go in toolchains():
            for written, name in {
                "main.Server.Serve": "main.(*Server).Serve",
                "names:main.(*Server).Serve": "main.(*Server).Serve",
                "main.(*Server).*": "main.(*Server).Serve",
                "main.Map": "main.Map[...]",
                "main.Ma[p]*": "main.Map[...]",
                "main.(*List).Push": "main.(*List[...]).Push",
                "example.com/fixtures/names/lib.v2.(*Conn).Serve(c:ptr, n:int)": serve,
                "lib.v2.(*Conn).Serve": serve,
                "example.com/*.(*Conn).Serve": serve,
            }.items():
                with self.subTest(written, go=go):
                    report = self.count(build("names", *STRIPPED, go=go), written)
                    self.assertEqual(calls(report), {name: CALLS[name]})
                    self.assertNotIn("inexact", report)

    def test_each_listed_name_is_a_target(self):
        for go in toolchains():
            path = build("names", *STRIPPED, go=go)
            listed = self.report("list", f"{path}:*")["functions"]
            odd = {row["name"] for row in listed if set(row["name"]) & set("[]{}:% ") and row["method"] != "none"}
            self.assertGreater(len(odd), 5)
            again = self.report("list", *(f"{path}:{name}" for name in odd))["functions"]
            self.assertEqual(odd - {row["name"] for row in again}, set())

    def test_a_call_through_a_wrapper_counts_once(self):
        for go in toolchains():
            report = self.count(build("names", *STRIPPED, go=go), "runtime.sched[i]nit*", "runtime.osinit")
            self.assertEqual(calls(report), {"runtime.schedinit": 1, "runtime.osinit": 1})
            self.assertEqual(len(report["functions"]), 2)

    def test_inlined_copies_are_counted_or_said_to_be_left_out(self):
        for go in toolchains():
            path = build("names", *STRIPPED, go=go)
            report = self.count(path, "main.sometimesInlined", "main.alwaysInlined")
            self.assertEqual(calls(report), {"main.sometimesInlined": 29, "main.alwaysInlined": 28})
            self.assertEqual({row["name"] for row in report["inexact"]}, set(calls(report)))
            report = self.count(path, "main.*Inlined")
            self.assertEqual(calls(report), {"main.sometimesInlined": 2, "main.handleInlined": 67})
            self.assertEqual([row["name"] for row in report["inexact"]], ["main.sometimesInlined"])
            self.assertEqual([row["name"] for row in report["skipped"]], ["main.alwaysInlined"])
            result = probe("count", "main.alwaysInl*", "--", path)
            self.assertIn("inlined it everywhere", result.stdout + result.stderr)

    def test_a_function_whose_copies_leave_no_record_is_marked(self):
        name = "main.(*Point).Dimensions"
        for go in toolchains():
            for target in name, "main.(*Point).D*":
                report = self.count(build("names", *STRIPPED, go=go), target)
                self.assertEqual((calls(report), [row["name"] for row in report["inexact"]]), ({name: 1}, [name]))
            report = self.count(build("names", *STRIPPED, go=go), "main.init*")
            self.assertEqual((calls(report)["main.init.0"], report.get("inexact")), (1, None))

    def test_a_bare_star_says_that_it_leaves_out_inlined_functions(self):
        result = probe("count", "names:*", "--", build("names", *STRIPPED))
        self.assertEqual(result.stderr.count("inlined it everywhere"), 1, result.stderr)
        self.assertIn("* leaves those out", result.stderr)

    def test_list_shows_the_prototype_and_the_line(self):
        line = line_of("names", "handle")
        for go in toolchains():
            listed = probe("list", f"{build('names', go=go)}:main.handle").stdout
            self.assertRegex(listed, rf"func main.handle\(n int\) at \S*/{line}")
            self.assertIn(line, probe("list", f"{build('names', *STRIPPED, go=go)}:main.handle").stdout)

    def test_mistakes_are_explained(self):
        path = build("names", *STRIPPED)
        self.assert_fails(["count", "names:main.handel", "--", path], "did you mean main.handle")
        self.assert_fails(["count", "names:OldServer.Serve", "--", path], "did you mean main.(*OldServer).Serve")
        self.assert_fails(["count", "names:names/main.go:2", "--", path], "no statement starts on that line")

    def test_what_cannot_be_right_is_refused_before_it_runs(self):
        path = build("names", *STRIPPED)
        version = run(program("go"), "env", "GOVERSION").stdout.strip().encode()
        for words, change, message in (
            (["heap"], bytes, "collector frees memory"),
            (["load", LIBRARY], bytes, "C handlers cannot run"),
            (["inject", "main.handle", "--delay", "1ms"], bytes, "it is Go code"),
            (["count", "main.handle"], lambda image: image.replace(version, b"go1.18" + version[6:]), "before Go 1.19"),
            (["count", "main.handle"], with_newer_table, "of a newer format"),
        ):
            with self.subTest(message):
                self.assertEqual(self.assert_fails([*words, "--", self.changed(path, change)], message).stdout, "")

    def test_the_library_refuses_go_code(self):
        source, handlers = self.folder / "attach.c", self.folder / "attach.so"
        source.write_text(
            "#include <probe.h>\n#include <stdio.h>\n"
            "__attribute__((constructor)) static void start(void) { struct probe *probe;\n"
            'if (probe_attach("main.leaf", &(struct probe_opts){sizeof(struct probe_opts)}, &probe))\n'
            "fputs(probe_last_error(), stderr); }\n"
        )
        built = run(program("gcc"), "-shared", "-fPIC", f"-I{SOURCE}/include", source, LIBRARY, "-o", handlers)
        self.assertEqual(built.returncode, 0, built.stderr)
        result = run(build("callbacks"), env={"LD_PRELOAD": f"{LIBRARY} {handlers}"})
        self.assertEqual(result.returncode, 0)
        self.assertIn("only the probe command can probe", result.stderr)

    @unittest.skipUnless(FULL, "Go has to compile its library anew")
    def test_go_in_a_library_and_in_a_plugin(self):
        script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).through_c(2)"
        for go in toolchains():
            library = build("callbacks", "-buildmode=c-shared", *STRIPPED, go=go)
            command = [program("python3"), "-c", script, library]
            text = self.output("stacks", "main.leaf", "--format", "folded", "--", *command)
            self.assertRegex(text, r"Py_BytesMain;.*;through_c;.*;main.descend;.*;main.leaf 1\n")
            plugin, host = build("plugged", "-buildmode=plugin", go=go), build("plugger", go=go)
            self.assertIn("plugged.Twice(word string) string", probe("list", f"{plugin}:*.Twice").stdout)
            result = probe("count", "main.main", "example.com/fixtures/plugged.Twice", "--", host, plugin)
            self.assertEqual(result.stdout, "abab\n")
            self.assertRegex(result.stderr, r"(?s)1  plugger:main.main\n.*Twice: it is in a second module of Go code")


def with_newer_table(image):
    for magic in (0xFFFFFFF0, 0xFFFFFFF1):
        image = image.replace(struct.pack("IH", magic, 0), struct.pack("IH", 0xFFFFFFF2, 0))
    return image
