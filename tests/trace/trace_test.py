#!/usr/bin/env python3
"""Traces, as a real JSON parser reads them: the library's, and those of the example servers."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

Event = dict[str, Any]
BACKENDS = ("io_uring", "epoll", "poll")
PATIENCE_S = 60


def parse(text: bytes) -> list[Event]:
    """Checks what Perfetto needs: slices that nest on each track, and a pair for every id."""
    events: list[Event] = json.loads(text.decode("utf-8"), parse_float=Decimal)["traceEvents"]
    open_until: dict[int, list[Decimal]] = {}
    for event in sorted(of_type(events, "X"), key=lambda e: (e["ts"], -e["dur"])):
        ends = open_until.setdefault(event["tid"], [])
        while ends and ends[-1] <= event["ts"]:
            ends.pop()
        assert not ends or event["ts"] + event["dur"] <= ends[-1], event
        ends.append(event["ts"] + event["dur"])
    ends_by_id = {event["id2"]["local"]: event for event in of_type(events, "e")}
    for begin in of_type(events, "b"):
        end = ends_by_id.pop(begin["id2"]["local"])
        assert end["name"] == begin["name"] and end["ts"] >= begin["ts"], begin
    assert not ends_by_id
    return events


def of_type(events: list[Event], kind: str) -> list[Event]:
    return [event for event in events if event["ph"] == kind]


def names(events: list[Event], category: str) -> list[str]:
    return [e["name"] for e in events if e.get("cat") == category and e["ph"] in "Xb"]


def tracks(events: list[Event]) -> list[str]:
    return [event["args"]["name"] for event in events if event["name"] == "thread_name"]


def traced(*arguments: str | bytes, backend: str = "epoll") -> bytes:
    return subprocess.run(
        ["tests/trace/traced", *arguments],
        env=os.environ | {"THINLOOP_BACKEND": backend},
        stdout=subprocess.PIPE,
        check=True,
    ).stdout


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"))
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.file = self.folder / "a trace.json"


class Library(InFolder):
    def test_waits_spins_callbacks_and_operations_have_their_names(self) -> None:
        for backend in BACKENDS:
            with self.subTest(backend):
                events = parse(traced("everything", backend=backend))
                self.assertEqual(tracks(events), ["main"])
                self.assertLessEqual({"turn", "wait", "spin in vain"}, set(names(events, "loop")))
                self.assertIn("on_request", names(events, "event"))
                self.assertIn("on_tick", names(events, "timer"))
                self.assertEqual(set(names(events, "completion")), {"on_reply", "on_refusal"})
                self.assertNotIn("poll_in_vain", names(events, "hook"))
                waits = [e for e in events if e["name"] in ("wait", "check")]
                self.assertGreaterEqual(sum(e["args"]["events"] for e in waits), 2)
                results = {e["name"]: e["args"] for e in of_type(events, "b")}
                self.assertEqual((results["recv"]["bytes"], results["send"]["bytes"]), (5, 5))
                self.assertEqual(results['a "custom" kind, at some length']["error"], -33)

    def test_a_spans_name_stays_text(self) -> None:
        texts = ['"},{"ph":"X\\', "a\nb\r\t\x01\x7f", "%s%n", "\u00e9\u2028\U0001f600" * 26, ""]
        texts += ["x" * size for size in (23, 24, 25, 48, 240)]
        events = parse(traced("spans", *(text.encode() for text in texts), "y" * 241))
        self.assertEqual(names(events, "span"), texts)

    def test_bytes_that_are_not_utf8_are_replaced(self) -> None:
        bad = [b"\xff", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82", b"\x80"]
        events = parse(traced("spans", *(b"a" + text for text in bad)))
        self.assertEqual(names(events, "span"), ["a" + "\ufffd" * len(text) for text in bad])

    def test_a_full_ring_keeps_the_newest_and_no_part_of_a_name(self) -> None:
        texts = [f"{number:0100}" for number in range(50)]
        self.assertEqual(names(parse(traced("small", *texts)), "span"), texts[-10:])

    def test_each_loop_has_a_track_that_can_be_read_while_it_is_written(self) -> None:
        spans = 0
        for text in traced("pool").split(b"\f"):
            events = parse(text)
            self.assertEqual(tracks(events), ["main", "first\tthread", "loop 3"])
            for name in names(events, "span"):
                self.assertEqual(name[2:], "0" * (int(name[:2]) + 1))
                spans += 1
        self.assertGreater(spans, 0)

    def test_it_is_saved_at_a_slow_turn(self) -> None:
        for backend in BACKENDS:
            with self.subTest(backend):
                traced("slow", str(self.file), backend=backend)
                events = parse(self.file.read_bytes())
                self.assertEqual([e["name"] for e in events[-2:]], ["dawdle", "slow turn"])
                self.assertGreaterEqual(events[-2]["dur"], 2000)


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def command(program: str, *arguments: str | Path) -> list[str]:
    path = Path("tools/examples", program)
    return [str(path / program if path.is_dir() else path), "--port", "0", *map(str, arguments)]


@contextmanager
def serving(program: str, *arguments: str | Path) -> Iterator[tuple[int, int]]:
    """Gives its process id and its port."""
    with subprocess.Popen(command(program, *arguments), stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.pid, int(server.stdout.readline().split(":")[1].split()[0])
        finally:
            server.terminate()
    assert server.returncode == 0


def talk(port: int, request: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port), PATIENCE_S) as connection:
        connection.sendall(request)
        return connection.recv(100)


class Examples(InFolder):
    def has_been_saved(self) -> bool:
        text = self.file.read_bytes()
        return text.endswith(b'"ns"}\n') and b'turn"' in text

    def test_each_server_writes_its_trace_at_the_end(self) -> None:
        image = self.folder / "image"
        image.write_bytes(bytes(1 << 20))
        for program, *more in (["echo"], ["kv"], ["nbd", "--file", str(image)]):
            with self.subTest(program):
                with serving(program, "--trace", self.file, *more) as (_, port):
                    self.assertTrue(talk(port, b"PING\r\n"))
                events = parse(self.file.read_bytes())
                self.assertEqual(events[0]["args"]["name"], program)
                self.assertIn("on_stop_signal", names(events, "event"))

    def test_each_of_the_proxys_threads_has_a_track(self) -> None:
        with serving("echo") as (_, target):
            options = ["--to", f"127.0.0.1:{target}", "--threads", "2"]
            with serving("proxy", "--trace", self.file, *options) as (_, port):
                self.assertEqual(talk(port, b"hello"), b"hello")
        self.assertEqual(tracks(parse(self.file.read_bytes())), ["main", "thread 0", "thread 1"])

    def test_a_signal_asks_for_it(self) -> None:
        with serving("echo", "--trace", self.file) as (pid, port):
            self.assertEqual(tracks(parse(self.file.read_bytes())), [])
            talk(port, b"hello")
            os.kill(pid, signal.SIGUSR1)
            wait_until(self.has_been_saved)

    def test_a_slow_turn_asks_for_it(self) -> None:
        with serving("echo", "--trace", self.file, "--trace-slow", "1") as (_, port):
            talk(port, b"hello")
            wait_until(lambda: b"slow turn" in self.file.read_bytes())
        self.assertIn("slow turn", names(parse(self.file.read_bytes()), "loop"))

    def test_a_file_that_cannot_or_must_not_be_written_is_refused_at_the_start(self) -> None:
        self.file.write_text("precious")
        refusals: list[tuple[list[str | Path], str]] = [
            (["--trace", self.file], "something other than a trace"),
            (["--trace", self.folder], "Is a directory"),
            (["--trace", self.folder / "none/trace"], "No such file"),
            (["--trace-slow", "5"], "needs --trace"),
        ]
        for arguments, cause in refusals:
            with self.subTest(cause):
                done = subprocess.run(
                    command("echo", *arguments), capture_output=True, text=True, timeout=PATIENCE_S
                )
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(cause, done.stderr)
        self.assertEqual(self.file.read_text(), "precious")


if __name__ == "__main__":
    unittest.main()
