"""The command leaves alone what the library does: pinned code."""

from harness import BUILD, SOURCE, Case, probe, program, run

SAFETY = BUILD / "tests/test_safety"


class Safety(Case):
    def test_an_rseq_section_is_refused(self):
        results = [probe("count", f"sequence+{at}", "--", SAFETY, "no_test") for at in range(0, 32, 4)]
        self.assertTrue(any(result.returncode == 125 and "rseq" in result.stderr for result in results))

    def test_probe_opts_draws_no_warning_in_cxx(self):
        source = self.folder / "options.cc"
        source.write_text("#include <probe.h>\nprobe_opts opts = PROBE_OPTS(.flags = PROBE_PENDING);\n")
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        self.assertEqual(run(program("g++"), *flags, "-I", SOURCE / "include", source).stderr, "")
