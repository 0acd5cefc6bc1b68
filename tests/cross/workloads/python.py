"""Threads, signals, exceptions, floating point, and a module that is loaded late."""

import _json
import _signal
import _thread
import math
import posix


def work(results: list[float], done: _thread.LockType) -> None:
    results.append(math.fsum(math.sin(i) / i for i in range(1, 500)))
    done.release()


def main() -> None:
    results: list[float] = []
    done = _thread.allocate_lock()
    done.acquire()
    _thread.start_new_thread(work, (results, done))
    done.acquire()
    print(results, 3**200, _json.encode_basestring_ascii("\N{DEGREE SIGN}"))
    _signal.signal(_signal.SIGUSR1, lambda *_: print("caught"))
    posix.kill(posix.getpid(), _signal.SIGUSR1)
    try:
        math.sqrt(-1)
    except ValueError as error:
        print(error)


main()
