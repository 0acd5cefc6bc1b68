"""Values by their source names, in programs that the build has made. These need no compiler, so the guests run them."""

from harness import FIXTURES, SOURCE
from test_source_values import C_CALLS, C_FIELDS, SourceCase


class Built(SourceCase):
    def test_parameters_results_and_fields(self):
        for level in "02":
            with self.subTest(level):
                self.assert_calls(FIXTURES / f"values-O{level}", C_CALLS)
                self.assert_shown(FIXTURES / f"values-O{level}", "fields", C_FIELDS)

    def test_locals_on_a_line(self):
        lines = (SOURCE / "tests/fixtures/source_values/results.c").read_text().splitlines()
        line = 1 + lines.index("\t\tsink = total;")
        for level in "02":
            with self.subTest(level):
                calls = self.trace(f"results.c:{line}", "--show", "total", "--", FIXTURES / f"results-O{level}")
                self.assertEqual([call["args"] for call in calls], [{"count": 3, "total": n} for n in (0, 1, 5)])

    def test_a_result_that_was_taken_away_is_null(self):
        calls = self.trace("ignored", "heeded", "--", FIXTURES / "results-O2")
        self.assertEqual([call["retval"] for call in calls], [None, "some"])
