"""--format prometheus, judged by promtool and by a node_exporter on loopback."""

import os
import re
import socket
import subprocess
import urllib.request

from harness import PROBE, SUBJECT, Case, program, run, wait_until

OPEN = "libc:open(path:str, flags:s32)"
NAMES = [b'quote"', b"back\\slash\\", b"new\nline", b"tab\t", b"\xff\xfe", b"\\xff\\xfe"]
NAMES += ["ünï".encode(), b"a{b},c=d", b""]
LABELS = [r"quote\"", r"back\\slash\\", r"new\nline", r"tab\\t", r"\\xff\\xfe", "ünï", "a{b},c=d", ""]


def samples(text, name):
    """By their labels, as written."""
    return {labels: float(value) for labels, value in re.findall(rf"(?m)^{name}\{{(.*)\}} (\S+)$", text)}


class Prometheus(Case):
    def metrics(self, mode, *words, status=0):
        text = self.output(mode, "--format", "prometheus", *words, status=status, errors="replace")
        checked = run(program("promtool"), "check", "metrics", input=text)
        self.assertEqual((checked.returncode, checked.stderr), (0, ""))
        return text

    def test_any_bytes_in_a_key(self):
        names = map(os.fsdecode, NAMES)
        text = self.metrics("count", OPEN, "--by", "path", "--sum", "2", "--", program("cat"), *names, status=1)
        expected = {f'module="libc.so.6",function="open",path="{label}"': 1 for label in LABELS}
        # The two that read the same are one series.
        expected[r'module="libc.so.6",function="open",path="\\xff\\xfe"'] = 2
        self.assertEqual(samples(text, "probe_calls_total"), expected)
        self.assertEqual(sum(samples(text, "probe_sum_total").values()), 2 * len(NAMES))

    def test_any_expression_names_a_label(self):
        spec = "work(le:s64, keyName:s64=arg0)"
        text = self.metrics("latency", spec, "--by", "le * 0,le - le,keyName > 1000,1,le / 0", "--", SUBJECT, "tree")
        labels = 'le_0="0",le_le="0",key_name_1000="false",key_1="1",le_0_2="<null>"'
        self.assertEqual(samples(text, "probe_calls_total"), {f'module="subject",function="work",{labels}': 9})
        self.assertIn(",le_2=", self.metrics("latency", spec, "--by", "le", "--", SUBJECT, "tree"))

    def test_histograms(self):
        text = self.metrics("latency", "nanosleep", "--", program("sleep"), "0.03")
        buckets = {key.split('le="')[-1][:-1]: n for key, n in samples(text, "probe_latency_seconds_bucket").items()}
        self.assertEqual((buckets["0.025"], buckets["60"], buckets["+Inf"]), (0, 1, 1))
        self.assertGreater(sum(samples(text, "probe_latency_seconds_sum").values()), 0.029)
        text = self.metrics("count", "work", "--hist", "5", "--", SUBJECT, "tree")
        self.assertEqual(
            samples(text, "probe_hist_calls_total"), {'module="subject",function="work",from="4",to="8"': 9}
        )

    def test_what_has_no_metric_is_refused(self):
        words = ["latency", "work", "--format", "prometheus", "--slowest", 1, "--", SUBJECT]
        self.assert_fails(words, "do not go with")

    def test_node_exporter_serves_the_file_as_it_is_replaced(self):
        path = self.folder / "probe.prom"
        path.touch()
        path.chmod(0o644)
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        collectors = ["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory"]
        exporter = program("prometheus-node-exporter")
        self.start(exporter, "--web.listen-address", address, *collectors, self.folder, stderr=subprocess.DEVNULL)
        words = ["libc:write", "--by", "arg2", "--format", "prometheus", "-i", "0.01", "-o", path]
        cat = self.start(PROBE, "latency", *words, "--", program("cat"))
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def served():
            try:
                page = direct.open(f"http://{address}/metrics").read().decode()
            except OSError:
                return None
            self.assertIn("node_textfile_scrape_error 0", page)
            return samples(page, "probe_latency_seconds_count")

        for count in (1, 2, 3):
            with path.open() as before:
                print("abc", file=cat.stdin, flush=True)
                wait_until(lambda: served() == {'arg2="4",function="write",module="libc.so.6"': count})
                self.assertNotEqual(os.fstat(before.fileno()).st_ino, path.stat().st_ino)
        cat.communicate()
        self.assertEqual((cat.returncode, path.stat().st_mode & 0o777), (0, 0o644))
        self.assertEqual(list(self.folder.iterdir()), [path])
