"""-i: a table that stays in place on a terminal, and timestamped reports elsewhere."""

import datetime
import fcntl
import json
import os
import re
import select
import struct
import termios
import time
import unicodedata

from harness import PROBE, TIMEOUT, Case, program

COLUMNS, ROWS = 60, 12
WRITE = "libc:write(_, text:buf[size], size:u64)"


class Terminal:
    """Just enough of one. It fails on a line that is too long, and on a control that it does not know."""

    def __init__(self):
        self.ours, self.theirs = os.openpty()
        fcntl.ioctl(self.theirs, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.received = b""

    def lines(self):
        """What it shows now, and what has scrolled away."""
        lines, row, column, top, saved = [[]], 0, 0, 0, None
        for token in re.findall(r"(?s)\x1b\[\d*.|\x1b.|.", self.received.decode(errors="ignore")):
            if token in "\n\v":
                row += 1
                lines += [[]] if row == len(lines) else []
                top = max(top, row - ROWS + 1)
            elif token == "\r":
                column = 0
            elif token == "\x1b[J":
                lines[row:] = [lines[row][:column]]
            elif token == "\x1b7":
                saved = row - top, column
            elif token == "\x1b8":
                row, column = top + saved[0], saved[1]
            elif re.fullmatch(r"\x1b\[\d+A", token):
                row = max(top, row - int(token[2:-1]))
            else:
                assert token.isprintable(), repr(token)
                cells = [token, ""][: 1 + (unicodedata.east_asian_width(token) == "W")]
                lines[row][column : column + len(cells)] = cells
                column += len(cells)
                assert column <= COLUMNS, "".join(lines[row])
        return "\n".join("".join(line) for line in lines)

    def wait_for(self, pattern):
        deadline = time.monotonic() + TIMEOUT / 2
        while not (self.received.endswith(b"\x1b8") and re.search(pattern, self.lines())):
            assert select.select([self.ours], [], [], TIMEOUT)[0] and time.monotonic() < deadline, self.lines()
            self.received += os.read(self.ours, 65536)

    def read_to_end(self):
        try:
            while True:
                self.received += os.read(self.ours, 65536)
        except OSError:
            os.close(self.ours)


class Live(Case):
    def cat_on_terminal(self, *words, shows_output=False):
        terminal = Terminal()
        streams = {"stderr": terminal.theirs, **({"stdout": terminal.theirs} if shows_output else {})}
        cat = self.start(PROBE, *words, "--", program("cat"), env={**os.environ, "TERM": "xterm"}, **streams)
        os.close(terminal.theirs)
        return cat, terminal

    def test_the_table_stays_in_place_and_spares_the_output(self):
        cat, terminal = self.cat_on_terminal("count", WRITE, "--by", "text", "-i", "0.02", shows_output=True)
        for number in range(1, ROWS):
            print(f"line {number}", file=cat.stdin, flush=True)
            terminal.wait_for(rf"(?m)^ +{number} +[\d.]+  libc.so.6:write$")
            self.assertEqual(terminal.lines().count("calls/s"), 1)
        terminal.wait_for(rf"(?m)^ +{ROWS - 1} +0  libc.so.6:write$")
        cat.stdin.close()
        terminal.read_to_end()
        self.assertEqual(re.findall(r"(?m)^line (\d+)", terminal.lines()), [str(n) for n in range(1, ROWS)])
        self.assertEqual(terminal.lines().count("libc.so.6:write"), 1)
        self.assertEqual(terminal.lines().count('text="line'), ROWS - 1)

    def test_long_lines_are_cut_while_live_and_folded_at_the_end(self):
        key = "日本語x" * 30
        cat, terminal = self.cat_on_terminal("latency", WRITE, "--by", "text", "-i", "0.02")
        print(key, file=cat.stdin, flush=True)
        terminal.wait_for(r"1 \|#+\n")
        self.assertRegex(terminal.lines(), r'text="日本語x.*\.\.\.\n')
        cat.stdin.close()
        terminal.read_to_end()
        self.assertIn(key, re.sub(r"\s", "", terminal.lines()))

    def test_a_pipe_gets_totals_with_times_and_rates(self):
        words = ["count", WRITE, "--by", "size", "-i", "0.02", "--format", "json"]
        cat, reports = self.start(PROBE, *words, "--", program("cat")), []
        for count in (1, 2, 3):
            print("abc", file=cat.stdin, flush=True)
            while not reports or reports[-1]["functions"][0]["calls"] < count:
                reports.append(json.loads(cat.stderr.readline()))
        for rows in (lambda report: report["functions"], lambda report: report["functions"][0]["groups"]):
            calls = sum(row["calls_per_second"] * each["interval_ns"] / 1e9 for each in reports for row in rows(each))
            self.assertAlmostEqual(calls, 3, places=1)
        age = datetime.datetime.now(datetime.timezone.utc) - datetime.datetime.strptime(
            reports[-1]["time"], "%Y-%m-%dT%H:%M:%S.%f%z"
        )
        self.assertTrue(0 <= age.total_seconds() < 600)

    def test_a_file_gets_plain_reports_with_times(self):
        text = self.output("count", "nanosleep", "-i", "0.02", "--", program("sleep"), "0.2")
        self.assertGreater(len(re.findall(r"(?m)^# \d{4}-.*Z\n +calls  function\n", text)), 1)
        self.assertNotIn("\x1b", text)
