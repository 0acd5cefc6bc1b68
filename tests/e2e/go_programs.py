"""Builds the programs in tests/fixtures/go, and keeps them in the build directory.

GO names other go commands to test with besides the system's, with colons between. FULL=1 asks for the ways of
building that make Go compile its library anew.
"""

import fcntl
import hashlib
import os
import re
import subprocess
import unittest

from harness import BUILD, SOURCE, program

SOURCES = SOURCE / "tests/fixtures/go"
FULL = os.environ.get("FULL") == "1"
CROSS_BUILT = BUILD / "tests/go-cross-built"  # by scripts/test-system, for a guest that has no compiler

PURE = {"CGO_ENABLED": "0"}
STRIPPED = ("-ldflags=-s -w",)
EXTERNAL = ("-ldflags=-linkmode=external", "-tags=with_cgo")


def toolchains():
    if CROSS_BUILT.is_dir():
        return [None]
    return [program("go"), *filter(None, os.environ.get("GO", "").split(":"))]


def environment():
    cache = os.environ.get("GOCACHE", BUILD / "tests/go-cache")
    return {"CGO_ENABLED": "1", "CC": "gcc", **os.environ, "GOCACHE": str(cache), "GOFLAGS": "", "GOTOOLCHAIN": "local"}


def build(name, *flags, go=None, **settings):
    """Returns a program called `name`. Settings such as GOARCH="arm64" go into the environment."""
    if CROSS_BUILT.is_dir():
        if flags or settings != PURE or not (CROSS_BUILT / name).exists():
            raise unittest.SkipTest("this program was not built for the guest")
        return CROSS_BUILT / name
    go = go or program("go")
    digest = hashlib.sha256(repr((go, os.stat(go).st_mtime, flags, settings)).encode())
    for path in sorted((SOURCES / name).rglob("*.*")):
        digest.update(path.read_bytes() if path.is_file() else b"")
    folder = BUILD / "tests/go" / digest.hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / name).exists():
            words = [go, "build", "-buildvcs=false", "-o", folder / "partial", *flags, f"./{name}"]
            result = subprocess.run(words, cwd=SOURCES, env=environment() | settings, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            (folder / "partial").rename(folder / name)
    return folder / name


def line_of(name, label):
    """The target for the line of a program that ends in "// line: LABEL"."""
    text = (SOURCES / name / "main.go").read_text()
    return f"{name}/main.go:" + str(1 + text.count("\n", 0, re.search(f"// line: {label}$", text, re.M).start()))
