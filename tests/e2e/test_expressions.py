"""The expression language, and libc's prototypes. EXPRESSION_SEED chooses the random expressions."""

import operator
import os
import random
import sys

from harness import FIXTURES, SUBJECT, Case, calls, probe

OPERANDS = FIXTURES / "operands"
TAKE = "take(a:s32, b:u64, c:s64, d:u8)"
FILL = "fill(out:ptr, text:str)"
EDGES = [0, 1, 2, 7, 63, 64, 255, 2**31 - 1, 2**31, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
COMPARISONS = {"==": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
WRAPPING = {"+": operator.add, "-": operator.sub, "*": operator.mul}
WRAPPING |= {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def wrap(number, signed, bits=64):
    if number is None:
        return None
    number %= 2**bits
    return number - 2**bits if signed and number >= 2 ** (bits - 1) else number


def calculate(token, a, b):
    """With Python's unbounded integers."""
    if token in ("&&", "||"):
        return int(bool(a and b) if token == "&&" else bool(a or b))
    if a is None or b is None:
        return 1 if token == "!=" else 0 if token in COMPARISONS else None
    if token in COMPARISONS or token == "!=":
        return int(COMPARISONS.get(token, operator.ne)(a, b))
    if token in ("<<", ">>"):
        return (operator.lshift if token == "<<" else operator.rshift)(a, min(b % 2**64, 64))
    if token in WRAPPING:
        return WRAPPING[token](a, b)
    if not b:
        return None
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    return quotient if token == "/" else a - quotient * b


def random_expression(rng, depth):
    """Its text, whether it is signed, and a function from the arguments to its value."""
    if not depth or rng.random() < 0.15:
        name, number = rng.choice("abcd"), rng.choice(EDGES)
        if rng.random() < 0.7:
            return name, name != "b", lambda arguments: arguments[name]
        return str(number), number < 2**63, lambda arguments: number
    text, signed, value = random_expression(rng, depth - 1)
    if rng.random() < 0.15:
        kind, bits = rng.choice("su"), rng.choice([8, 16, 32, 64])
        return f"({kind}{bits})({text})", kind == "s" or bits < 64, lambda given: wrap(value(given), kind == "s", bits)
    if rng.random() < 0.1:
        return f"-({text})", True, lambda given: wrap(calculate("-", 0, value(given)), True)
    token = rng.choice([*COMPARISONS, *WRAPPING, "!=", "/", "%", "<<", ">>", "&&", "||"])
    other_text, other_signed, other = random_expression(rng, depth - 1)
    is_truth = token in (*COMPARISONS, "!=", "&&", "||")
    signed = is_truth or (signed and (other_signed or token in ("<<", ">>", "/", "%")))
    whole = f"({text} {token} {other_text})"
    return whole, signed, lambda given: wrap(calculate(token, value(given), other(given)), signed)


class Expressions(Case):
    def count(self, spec, test, *words):
        return sum(calls(self.report("count", spec, "--if", test, "--", OPERANDS, *words)).values())

    def test_random_expressions_agree_with_a_reference(self):
        rng = random.Random(os.environ.get("EXPRESSION_SEED", "1"))
        types = {"a": (True, 32), "b": (False, 64), "c": (True, 64), "d": (False, 8)}
        given = [
            {name: wrap(rng.choice(EDGES) * rng.choice([1, -1]), *kind) for name, kind in types.items()}
            for _ in range(20)
        ]
        words = [number for arguments in given for number in arguments.values()]
        for _ in range(4):
            expressions = {text: value for text, _, value in (random_expression(rng, 4) for _ in range(100))}
            lines = self.trace(TAKE, "--show", ",".join(expressions), "--", OPERANDS, *words)
            for line, arguments in zip(lines, given, strict=True):
                for text, value in expressions.items():
                    shown = line["args"][text]
                    self.assertEqual(None if shown is None else int(shown), value(arguments), f"{text} of {arguments}")
            test, value = rng.choice(list(expressions.items()))
            for late in ("", " && duration >= 0", " || duration < 0"):
                expected = sum(bool(value(arguments)) for arguments in given)
                self.assertEqual(self.count(TAKE, test + late, *words), expected, test + late)

    def test_precedence_and_floats(self):
        for test in (
            "a == -1 && a < b && b > 18446744073709551614",
            "a || b && 0",
            "!((a || b) && 0)",
            "d & 0o100 != 0 && 1 + 2 * 3 << 1 == 14 && ~a == 0",
            "c / 2.0 == 1.5 && (s32)2.9 == 2 && (f32)c > 2.5 && !(c / 0.0) && 1.5us == 1500",
        ):
            self.assertEqual(self.count(TAKE, test, -1, 2**64 - 1, 3, 65), 1, test)

    def test_strings(self):
        for test, expected in (
            (r"text == 'GET\r\n\x01\xff\\'", 1),
            (r"text ~ 'a\*?' && 'a*b' == text", 1),
            (r"text ~ '*E*\xff?' && text !~ 'a*' && text != 'GET'", 1),
            (r"text ~ 'a\?b' || text == 'a*' || text == 'a*bc'", 0),
            ("text[0] == 'G' || (str)(text + 2) == 'b'", 2),
            ("caller == 'main' && thread == 'operands' && pid == tid", 2),
        ):
            self.assertEqual(self.count(FILL, test), expected, test)

    def test_after_reads_at_the_return(self):
        lines = self.trace(FILL, "--show", "(s32)*out,after((s32)*out)", "--if", "duration >= 0", "--", OPERANDS)
        self.assertEqual([list(line["args"].values())[2:] for line in lines], [[1, 9], [9, 12]])
        self.assertEqual(self.count(FILL, "after((s32)*out) - (s32)*out == 3"), 1)

    def test_a_value_with_no_type_is_never_a_wrong_number(self):
        self.assertEqual([line["retval"] for line in self.trace("untyped", "--", OPERANDS)], ["0xb2d05e00", -1])
        self.assertEqual(self.count("untyped", "arg0 == 3000000000 || retval == -1"), 2)
        report = self.report("count", "untyped", "--if", "retval < 0", "--", OPERANDS)
        self.assertEqual(calls(report), {"untyped": 1})
        self.assertIn("give its type", report["unprobed"][0]["reason"])

    def test_a_number_that_looks_octal_gets_a_warning(self):
        for number, is_warned in ("0644", True), ("0o644", False), ("07", False), ("0x17", False), ("010ms", False):
            errors = probe("count", TAKE, "--if", f"a == {number}", "--", OPERANDS).stderr
            self.assertEqual(f"{number} is read as a decimal number" in errors, is_warned, errors)

    def test_a_string_too_long_for_a_glob_is_noted(self):
        for size, calls_passed, notes in (1 << 19, 1, 0), (1 << 21, 0, 1):
            script = f"import os; os.write(1, b'a' * {size} + b'z')"
            words = ["libc:write(_, data:str)", "--if", 'data ~ "*z"', "--", sys.executable, "-ISc", script]
            report = self.report("count", *words)
            self.assertEqual(sum(calls(report).values()), calls_passed)
            self.assertEqual(sum("1 MB" in note["reason"] for note in report["unprobed"]), notes)

    def test_a_bad_pointer_is_null_whatever_the_signals(self):
        lines = self.trace("follow(p:ptr)", "--show", "(u8)*p,thread", "--", OPERANDS, "bad")
        self.assertEqual(len(lines), 4002)
        self.assertEqual({line["args"]["(u8)*p"] for line in lines if line["args"]["p"] == "0x10"}, {None})
        self.assertLessEqual({line["args"]["(u8)*p"] for line in lines}, {0, None})
        self.assertEqual(sum(line["args"]["thread"] == "blocker" for line in lines), 2000)

    def test_mistakes_are_shown_in_place(self):
        for test, message in (
            ("(" * 40, "nested"),
            ("a +", "\n  a +\n     ^\n"),
            ("a == e", "the names are a, b, c, d, "),
            ("a == 'text'", "cannot be compared with a string"),
            ("a->b", "has no members"),
        ):
            self.assertEqual(self.assert_fails(["count", TAKE, "--if", test, "--", OPERANDS], message).stdout, "")

    def test_n_stops_probing_and_the_program_goes_on(self):
        self.assertEqual(len(self.trace("work", "-n", 3, "--", SUBJECT, "work", 100000)), 3)


class Libc(Case):
    def test_arguments_and_results_have_their_types(self):
        lines = self.trace("write", "lseek", "pread", "libm:ldexp", "--from", "operands", "--", OPERANDS)
        shown = sorted(([*line["args"].values()][1:], line["retval"]) for line in lines[:3] if line["retval"] < 5)
        self.assertEqual(shown, [(["ne\n", 8, 1], 3), (["one\n", 4], 4)])
        self.assertIn(3000000000, [line["retval"] for line in lines])
        self.assertEqual(([*lines[3]["args"].values()], lines[3]["retval"]), ([1.5, 2], 6))

    def test_from_shows_the_programs_own_calls_nested(self):
        text = self.output("trace", "libc:*", "--from", "operands", "--", OPERANDS)
        # On ppc64, _start jumps to __libc_start_main with no return address, so qsort is one level further out.
        opened = r"-( {2}| {4})qsort\(.*compar=by_text\) \.\.\.\n"
        self.assertRegex(text, opened + r'.*s\1  strcmp\(s1="a", s2="b"\) = -.*\n.*s\1qsort')
        self.assertNotIn("qsort_r", text)
        self.assertNotIn("execve", text)

    def test_a_module_that_never_came_is_named(self):
        self.assertIn("no module named nosuch", probe("count", "write", "--from", "nosuch", "--", OPERANDS).stderr)

    def test_a_spawned_child_has_its_own_pid(self):
        pids = {line["name"]: line["pid"] for line in self.trace("execve", "posix_spawn", "--", OPERANDS)}
        self.assertNotEqual(pids["execve"], pids["posix_spawn"])
