"""--help, the man page and the completion agree."""

import re

from harness import PROBE, SOURCE, Case, probe, program, run


def complete(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _probe "$1"; printf "%s\\n" "${COMPREPLY[@]}"'
    return set(run(program("bash"), "-c", script, SOURCE / "completions/probe", PROBE, *words).stdout.split())


def subcommands():
    return sorted(word for word in complete("") if not word.startswith("-"))


class Help(Case):
    def test_each_subcommand_is_completed(self):
        named = re.findall(r"\w+", probe("nothing").stderr.partition("there are")[2].splitlines()[0])
        self.assertEqual(subcommands(), sorted(set(named) - {"and"}))

    def test_options_and_formats_are_completed(self):
        self.assertEqual(complete("latency", "--un"), {"--under", "--until"})
        self.assertEqual(complete("count", "--un"), {"--under"})
        self.assertEqual(complete("trace", "--format", ""), {"text", "json"})

    def test_the_man_page_has_every_option_and_format(self):
        page = (SOURCE / "man/probe.1").read_text().replace("\\-", "-").replace("\\fP", " ")
        options = set().union(*(complete(name, "--") for name in subcommands()))
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]+", page)), options | {"--version"})
        for name in subcommands():
            for word in [name, *complete(name, "--format", "")]:
                self.assertRegex(page, rf"\b{word}\b")
