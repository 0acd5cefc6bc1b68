"""A flame graph in a real browser, driven by clicks and keys over Chromium's debugging pipe."""

import json
import os
import select
import struct
import unittest

from harness import PROBE, TIMEOUT, need, new_directory, run, started

SCRIPT = "]]></title><script>window.hacked=1</script>"
TEMPLATE = 'Map<a&b>::get("x") (1 ms, 5%)'
IMAGE = "<img src=x onerror='window.hacked=1'> größer"
NAMES = ["main", SCRIPT, TEMPLATE, IMAGE]
# Each is a function, 0 for an entry or 1 for an exit, and the time since the last event. In all they take 100 ns.
EVENTS = [(0, 0, 0), (1, 0, 0), (2, 0, 10), (2, 1, 20), (1, 1, 20), (3, 0, 0), (2, 0, 0), (2, 1, 10), (3, 1, 30),
          (0, 1, 10)]
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--remote-debugging-pipe", "--window-size=1300,600"]


def recording():
    def block(kind, data):
        return struct.pack("<II", kind, len(data)) + data

    events, last_kind = bytes([2, 1, 1]), None
    for function, kind, time in EVENTS:
        moves = {(None, 0): 100, (0, 0): 1, (1, 1): 2}.get((last_kind, kind), 0)  # +50, -1 and +1, zigzag-encoded
        events += bytes([4 * function + kind, 2 * time, moves])
        last_kind = kind
    names = [block(1, struct.pack("<IQ", at, at) + f"m\0{name}\0".encode()) for at, name in enumerate(NAMES)]
    return b"".join([b"PROBEREC", struct.pack("<IIQ", 2, 24, 10**6), *names, block(2, bytes(4) + events),
                     block(3, bytes(16))])


class Page:
    def __init__(self, browser, url):
        self.browser, self.unread, self.number, self.session, self.events = browser, b"", 0, {}, []
        target = self.ask("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.ask("Target.attachToTarget", targetId=target, flatten=True)
        self.ask("Runtime.enable")
        self.ask("Page.navigate", url=url)
        self.value("new Promise(done => document.readyState == 'complete' ? done() : onload = () => done())")

    def receive(self):
        while b"\0" not in self.unread:
            is_ready = select.select([self.browser.stdout], [], [], TIMEOUT)[0]
            more = os.read(self.browser.stdout.fileno(), 65536) if is_ready else b""
            assert more, "the browser does not answer"
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def ask(self, method, **parameters):
        self.number += 1
        question = {"id": self.number, "method": method, "params": parameters, **self.session}
        os.write(self.browser.stdin.fileno(), json.dumps(question).encode() + b"\0")
        while (message := self.receive()).get("id") != self.number:
            self.events.append(message.get("method"))
        assert "result" in message and "exceptionDetails" not in message["result"], message
        return message["result"]

    def value(self, expression):
        return self.ask("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)["result"].get(
            "value"
        )

    def boxes(self):
        """Those that can be seen, as the browser has laid them out."""
        return self.value("""[...document.querySelectorAll('g')].map(box => {
            const rect = box.querySelector('rect'), {x, y, width} = rect.getBoundingClientRect();
            return {x, y, width, title: box.querySelector('title').textContent, fill: getComputedStyle(rect).fill,
                    label: box.querySelector('text').textContent};
        }).filter(box => box.width > 0)""")

    def click(self, box):
        for kind in "mousePressed", "mouseReleased":
            self.ask("Input.dispatchMouseEvent", type=kind, x=box["x"] + 5, y=box["y"] + 5, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            self.ask("Input.dispatchKeyEvent", type="keyDown", key=key, text=key if len(key) == 1 else "")

    def hint(self):
        return self.value("document.getElementById('hint').textContent")


class FlameGraph(unittest.TestCase):
    def setUp(self):
        folder = new_directory()
        source, graph = folder / "<b>&recording", folder / "graph.svg"
        source.write_bytes(recording())
        self.assertEqual(run([PROBE, "report", source, "--format", "svg", "-o", graph]).status, 0)
        flags = [*FLAGS, f"--user-data-dir={folder}/profile", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", need("chromium"), *flags]
        browser = started(command)
        self.page = Page(browser.__enter__(), graph.as_uri())
        self.addCleanup(browser.__exit__, None, None, None)

    def widths(self):
        return [(box["title"].rpartition(" (")[0], round(box["width"])) for box in self.page.boxes()]

    def search(self, text, plain):
        self.page.press("Escape")
        self.page.value("document.activeElement?.blur()")
        self.page.press("/", *text)
        found = [box["title"].rpartition(" (")[0] for box, was in zip(self.page.boxes(), plain) if box["fill"] != was]
        return found, self.page.hint()

    def test_zoom_and_search_with_names_that_hold_markup(self):
        whole = [("all", 1180), ("main", 1180), (SCRIPT, 590), (TEMPLATE, 236), (IMAGE, 472), (TEMPLATE, 118)]
        self.assertEqual(self.widths(), whole)
        plain = [box["fill"] for box in self.page.boxes()]

        self.page.click(self.page.boxes()[4])
        self.assertEqual(self.widths(), [("all", 1180), ("main", 1180), (IMAGE, 1180), (TEMPLATE, 295)])
        self.assertEqual([box["label"] for box in self.page.boxes()], ["all", "main", IMAGE, TEMPLATE])
        self.page.click(self.page.boxes()[0])
        self.assertEqual(self.widths(), whole)

        self.assertEqual(self.search("map<a&", plain), ([TEMPLATE, TEMPLATE], "30.0% matched"))
        self.assertEqual(self.search("</script>", plain), ([SCRIPT], "50.0% matched"))
        self.assertEqual(self.search("<", plain), ([SCRIPT, TEMPLATE, IMAGE, TEMPLATE], "90.0% matched"))
        self.assertEqual(self.search("ns,", plain), ([], "no match"))
        self.assertEqual(self.search("", plain), ([], "click a box to zoom"))

        self.assertIsNone(self.page.value("window.hacked"))
        self.assertEqual(self.page.value("document.querySelectorAll('script, img, b, parsererror').length"), 1)
        self.assertNotIn("Runtime.exceptionThrown", self.page.events)
