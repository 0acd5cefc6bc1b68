"""steps.py QEMU ARG...: runs a program under qemu-user, and single-steps it between each two of its SIGUSR1s.

Prints the number of steps for each pair on file descriptor 3. The rest of the program runs at full speed.
"""

import os
import socket
import struct
import subprocess
import sys
import tempfile
import time

STEPPED, MARKED, ENDED = "T05", "T1e", "W00"  # stop replies of gdb's protocol, which has its own signal numbers
START_SECONDS = 60
STEPS_MAX = 20_000

# On ppc64: the pc's number, the bits that tell ldarx and stdcx., and how far apart the two may be.
POWER_PC, OPCODE_BITS, LDARX, STDCX, SEQUENCE_WORDS = 64, 0xFC0007FE, 0x7C0000A8, 0x7C0001AC, 8


def ask(stub: socket.socket, packet: str) -> str:
    stub.sendall(f"+${packet}#{sum(packet.encode()) % 256:02x}".encode())
    reply = b""
    while reply[-3:-2] != b"#":
        reply += stub.recv(4096) or sys.exit("qemu closed its connection")
    return reply.decode().partition("$")[2][:-3]


def run_reserved_sequence(stub: socket.socket) -> int:
    """A stop takes ppc64's reservation away. If one starts here, runs past its store, and returns the steps."""
    (pc,) = struct.unpack("<Q", bytes.fromhex(ask(stub, f"p{POWER_PC:x}")))
    if int.from_bytes(bytes.fromhex(ask(stub, f"m{pc:x},4")), "little") & OPCODE_BITS != LDARX:
        return 0
    words = struct.unpack(f"<{SEQUENCE_WORDS}I", bytes.fromhex(ask(stub, f"m{pc:x},{4 * SEQUENCE_WORDS:x}")))
    steps = [word & OPCODE_BITS for word in words].index(STDCX) + 1
    for packet in (f"Z0,{pc + 4 * steps:x},4", "c", f"z0,{pc + 4 * steps:x},4"):
        ask(stub, packet)
    return steps


def steps_to_mark(stub: socket.socket, is_power: bool) -> int:
    steps = 0
    while (stop := ask(stub, "s")[:3]) == STEPPED and steps < STEPS_MAX:
        steps += 1 + (run_reserved_sequence(stub) if is_power else 0)
    if stop != MARKED:
        sys.exit(f"the program stopped with {stop} after {steps} steps, and not at a mark")
    return steps


def count_steps(stub: socket.socket) -> None:
    is_power = "power" in ask(stub, "qXfer:features:read:target.xml:0,400")
    while (stop := ask(stub, "c")[:3]) == MARKED:
        os.write(3, b"%d\n" % steps_to_mark(stub, is_power))
    if stop != ENDED:
        sys.exit(f"the program stopped with {stop}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as stub:
        with subprocess.Popen([sys.argv[1], "-g", f"{folder}/stub", *sys.argv[2:]]) as qemu:
            try:
                deadline = time.monotonic() + START_SECONDS
                while stub.connect_ex(f"{folder}/stub"):
                    if qemu.poll() is not None or time.monotonic() > deadline:
                        sys.exit("qemu did not start")
                    time.sleep(0.01)
                count_steps(stub)
            finally:
                qemu.kill()


main()
