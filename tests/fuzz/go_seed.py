"""go_seed.py PROGRAM OUTPUT: writes the smallest ELF file that passes for a Go program, for PROGRAM's ISA."""

import struct
import sys
from pathlib import Path

BASE, COUNT, SIZE = 0x400000, 66, 16
BUILD_INFO, DESCRIPTION, TEXT = 128, 176, 560
TABLE = TEXT + COUNT * SIZE

names = b"main.f\0main.Map[go.shape.int]\0main.(*T).M\0\0\0"
files = b"a/main.go\0\0\0"
# The runs of the frame's size and the file, of the line, and of the inlined call.
values = bytes([0, 2, 16, 0, 10, 8, 2, 8, 0, 0, 4, 2, 8, 1, 4, 0])
data = struct.pack("4I", 0, 30, 2, 1) + bytes([0xFE, 0, 8, 8, 8, 0xFD, 16, 1, 0xFF, 0, 0, 0])
records = [
    struct.pack("10I4B9I", 0, name, 24, 0, 1, 1, 4, 3, 0, 4, kind, 0, 0, 6, 0, 0, 9, *[2**32 - 1] * 3, 0, 2**32 - 1, 16)
    for name, kind in ((0, 0), (7, 0), (0, 21))
]
index = b"".join(struct.pack("2I", i * SIZE, 8 * (COUNT + 1) + i % 3 * len(records[0])) for i in range(COUNT + 1))
parts = [names, bytes(4), files, values, index + b"".join(records)]
offsets = [72 + sum(map(len, parts[:i])) for i in range(len(parts))]
table = struct.pack("I4B8Q", 0xFFFFFFF1, 0, 0, 1, 8, COUNT, 1, 0, *offsets) + b"".join(parts)

words = {0: TABLE, 1: TABLE + 72, 21: TABLE, 22: TEXT, 40: TABLE + len(table)}
size = TABLE + len(table) + len(data)
header = Path(sys.argv[1]).read_bytes()[:24] + struct.pack("3QI6H", BASE + TEXT, 64, 0, 0, 64, 56, 1, 64, 0, 0)
image = (header + struct.pack("2I6Q", 1, 7, 0, BASE, BASE, size, size, 4096)).ljust(BUILD_INFO, b"\0")
image += (b"\xff Go buildinf:\x08\x02" + bytes(16) + b"\x06go1.22").ljust(DESCRIPTION - BUILD_INFO, b"\0")
image += struct.pack("48Q", *(BASE + words[i] if i in words else 0 for i in range(48)))
Path(sys.argv[2]).write_bytes(image + b"\x48\x01\xd8\x90" * (COUNT * SIZE // 4) + table + data)
