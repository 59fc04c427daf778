"""The counts of bench/count-instructions, which builds the benchmark and then runs this."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

DISPATCH_LIMIT = 30
ECHO_LIMITS = {1: 1400, 64: 700}  # instructions, by the number of connections
SYSTEM_CALL_LIMITS = {("io_uring", 1): 1}
PEER = "libuv"  # for comparison, so it has no limits

REQUEST = bytes(range(64))
REQUESTS = 6400
WARM_LAPS = 50
PATIENCE_S = 30

CALLGRIND = ("valgrind", "--quiet", "--tool=callgrind", "--compress-strings=no", "--vgdb=no")
# Valgrind hides the vDSO, so reading the clock is a system call only while it is watching.
CLOCK = re.compile(r"clock_gettime|gettimeofday")


class Unavailable(Exception):
    """This build or this kernel rules a server out."""


class Profile(NamedTuple):
    """Each function's own costs, without those of its callees."""

    instructions: Counter[str]
    system_calls: Counter[str]
    calls: Counter[tuple[str, str]]  # by caller and callee


class Cost(NamedTuple):
    instructions: float
    system_calls: float


def read_profile(path: Path) -> Profile:
    profile = Profile(Counter(), Counter(), Counter())
    events: list[str] = []
    function = callee = ""
    lines = iter(path.read_text().splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if line.startswith("events:"):
            events = line.split()[1:]
        elif key == "fn":
            function = value
        elif key == "cfn":
            callee = value
        elif key == "calls":
            profile.calls[function, callee] += int(value.split()[0])
            next(lines)  # The cost line after this one is the callee's.
        elif re.match(r"[-+*0-9]", line):
            costs = dict(zip(events, map(int, line.split()[1:])))
            profile.instructions[function] += costs.get("Ir", 0)
            profile.system_calls[function] += costs.get("sysCount", 0)
    return profile


def total_cost(path: Path) -> Cost:
    profile = read_profile(path)
    system_calls = sum(n for name, n in profile.system_calls.items() if not CLOCK.search(name))
    return Cost(profile.instructions.total(), system_calls)


def count_dispatch(bench: Path, scratch: Path) -> float:
    """The instructions in tl__dispatch itself over its calls of the handler, in batches of 256."""
    command = [*CALLGRIND, f"--callgrind-out-file={scratch}/dispatch.%p", str(bench)]
    command += ["--starts", "2", "dispatch/all-256/epoll"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    instructions = events = 0
    for path in scratch.glob("dispatch.*"):
        profile = read_profile(path)
        if calls := profile.calls["tl__dispatch", "on_source_event"]:
            instructions += profile.instructions["tl__dispatch"]
            events += calls
            shutil.copy(path, scratch / "kept/dispatch")
    if not events:
        sys.exit("tl__dispatch never called the handler")
    return instructions / events


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}")
        time.sleep(0.00005)


class Server:
    """A client's view of an echo server that runs under callgrind."""

    def __init__(self, pid: int, port: int, out: Path, cleanup: ExitStack) -> None:
        self.status = Path(f"/proc/{pid}/stat")
        self.port = port
        self.out = out
        self.cleanup = cleanup
        self.dumps = 0

    def connect(self) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.cleanup.enter_context(connection)

    def is_asleep(self) -> bool:
        return self.status.read_text().rpartition(")")[2].split()[0] == "S"

    def exchange(self, connections: list[socket.socket], laps: int) -> None:
        """Each lap finds the server asleep, and gives it one request on every connection."""
        for _ in range(laps):
            for connection in connections:
                connection.sendall(REQUEST)
            for connection in connections:
                if connection.recv(len(REQUEST)) != REQUEST:
                    sys.exit("The server echoed the wrong bytes")
            wait_until(self.is_asleep, "the server to sleep")

    def dump(self, spare: socket.socket) -> Path:
        """Closes a connection, so that callgrind writes its counts and starts again from zero."""
        self.dumps += 1
        path = Path(f"{self.out}.{self.dumps}")
        spare.close()
        wait_until(lambda: path.exists() and "\ntotals:" in path.read_text(), "on_echo_closed")
        wait_until(self.is_asleep, "the server to sleep")
        return path


@contextmanager
def serving(bench: Path, subject: str, out: Path) -> Iterator[Server]:
    """Valgrind 3.19 delivers no signal during io_uring_enter, so a server cannot be asked to exit
    with a profile. It writes one whenever a connection closes, and in the end it is killed."""
    command = [*CALLGRIND, "--collect-systime=yes", "--dump-before=on_echo_closed"]
    command += [f"--callgrind-out-file={out}", str(bench), "--serve", subject]
    with ExitStack() as cleanup:
        process = cleanup.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        cleanup.callback(process.kill)
        said = ""
        for line in process.stdout or ():
            if line.startswith("listening on "):
                yield Server(process.pid, int(line.rpartition(":")[2]), out, cleanup)
                return
            said += line
    if excuse := re.search(r"(built without|the kernel refuses).*", said):
        raise Unavailable(excuse[0])
    sys.exit(f"The {subject} server did not start:\n{said}")


def count_echo(bench: Path, scratch: Path, subject: str, connections: int) -> Cost:
    """What the whole process spends on a request. That is the difference between two stretches of
    a warm server's life, which both end with a close, and of which only one has any requests."""
    name = f"echo-{connections}-{subject}"
    with serving(bench, subject, scratch / name) as server:
        spares = [server.connect() for _ in range(4)]
        busy = [server.connect() for _ in range(connections)]
        server.dump(spares.pop())  # The first close pays for linking the functions that it calls.
        server.exchange(busy, WARM_LAPS)
        server.dump(spares.pop())
        server.exchange(busy, REQUESTS // connections)
        with_requests = server.dump(spares.pop())
        without = server.dump(spares.pop())
    # callgrind_annotate would take a call that began before the stretch for the caller's own cost.
    text = with_requests.read_text().replace("\ncalls=0 ", "\ncalls=1 ")
    (scratch / "kept" / name).write_text(text)
    pairs = zip(total_cost(with_requests), total_cost(without))
    return Cost(*((more - less) / REQUESTS for more, less in pairs))


def take_turns_with_children() -> None:
    """On one CPU, and under a policy by which a process that wakes does not preempt the one that is
    running, a server sees a lap's requests together however fast or busy the machine is."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def report(what: str, value: float, decimals: int, limit: int | None) -> bool:
    """Prints a count, and returns whether it is within its limit as printed."""
    met = limit is None or round(value, decimals) <= limit
    verdict = "" if limit is None else f"  (at most {limit}: {'met' if met else 'MISSED'})"
    print(f"{what:<58}{value:8.{decimals}f}{verdict}", flush=True)
    return met


def check_echo(bench: Path, scratch: Path, subject: str, connections: int) -> bool:
    what = f"{subject}, {connections} connection{'s' if connections > 1 else ''}"
    try:
        cost = count_echo(bench, scratch, subject, connections)
    except Unavailable as reason:
        print(f"{what}: left out: {reason}", flush=True)
        return subject == PEER or os.environ.get("THINLOOP_NO_SKIP", "0") in ("", "0")
    limit = None if subject == PEER else ECHO_LIMITS[connections]
    met = report(f"{what}: instructions per echo", cost.instructions, 0, limit)
    limit = SYSTEM_CALL_LIMITS.get((subject, connections))
    return report(f"{what}: system calls per echo", cost.system_calls, 2, limit) and met


def check_all(bench: Path, scratch: Path) -> bool:
    each = count_dispatch(bench, scratch)
    met = report("tl__dispatch: instructions per event", each, 1, DISPATCH_LIMIT)
    take_turns_with_children()
    for connections in ECHO_LIMITS:
        for subject in ("io_uring", "epoll", PEER):
            met &= check_echo(bench, scratch, subject, connections)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder to copy the profiles into")
    parser.add_argument("bench", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "kept").mkdir()
        met = check_all(arguments.bench, scratch)
        if arguments.keep:
            arguments.keep.mkdir(parents=True, exist_ok=True)
            for path in (scratch / "kept").iterdir():
                shutil.copy(path, arguments.keep)
            print(f"The profiles are in {arguments.keep}. An echo's covers {REQUESTS} requests.")
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
