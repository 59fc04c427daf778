#!/usr/bin/env python3
"""Follows the installed tutorial: builds each step with the page's own commands, and runs it.

usage: tutorial_test.py DOCS, with pkg-config and the loader set up to find thinloop.
"""

import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

DOCS = Path(sys.argv.pop())
PAGE = (DOCS / "tutorial.md").read_text()
BUILT = tempfile.TemporaryDirectory()
PROGRAMS = Path(BUILT.name)
PATIENCE = 60


def setUpModule() -> None:
    signal.alarm(10 * PATIENCE)
    unittest.addModuleCleanup(BUILT.cleanup)
    shutil.copytree(DOCS / "tutorial", PROGRAMS, dirs_exist_ok=True)
    commands = re.findall(r"^```sh\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    script = 'cc() { command cc -Wall -Wextra -Werror "$@"; }\n' + "".join(commands)
    subprocess.run(["bash", "-ec", script], cwd=PROGRAMS, check=True)


def receive_all(peer: socket.socket) -> bytes:
    return b"".join(iter(lambda: peer.recv(65536), b""))


class OnEpoll(unittest.TestCase):
    backend = "epoll"

    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, program: str, argument: str) -> str:
        """Returns the line with which the program says that it is ready."""
        self.child = subprocess.Popen(
            [PROGRAMS / program, argument],
            cwd=self.home,
            env=os.environ | {"THINLOOP_BACKEND": self.backend},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.enterContext(self.child)
        self.addCleanup(self.child.kill)
        return self.next_line()

    def next_line(self) -> str:
        assert self.child.stdout
        return self.child.stdout.readline()

    def serve(self, program: str) -> None:
        ready = self.start(program, "127.0.0.1:0")
        self.assertIn("listening on 127.0.0.1:", ready)
        self.port = int(ready.rpartition(":")[2])

    def connect(self) -> socket.socket:
        return self.enterContext(socket.create_connection(("127.0.0.1", self.port), PATIENCE))

    def ask(self, requests: bytes) -> bytes:
        peer = self.connect()
        peer.sendall(requests)
        peer.shutdown(socket.SHUT_WR)
        return receive_all(peer)

    def test_1_watch(self) -> None:
        inbox = self.home / "inbox"
        inbox.mkdir()
        self.assertIn(f"on {self.backend}", self.start("watch", "inbox"))
        (inbox / "hello").write_text("")
        self.assertEqual(self.next_line(), "hello was written\n")
        shutil.rmtree(inbox)
        self.assertEqual(self.child.wait(PATIENCE), 0)

    def test_2_timer(self) -> None:
        inbox = self.home / "inbox"
        inbox.mkdir()
        self.start("timer", "inbox")
        for burst in "abc", "de":
            self.child.send_signal(signal.SIGSTOP)  # so that a slow machine makes one burst too
            os.waitpid(self.child.pid, os.WUNTRACED)
            for name in burst:
                (inbox / name).write_text("")
            self.child.send_signal(signal.SIGCONT)
            self.assertEqual(self.next_line(), f"files written: {len(burst)}\n")
        shutil.rmtree(inbox)
        self.assertEqual(self.child.wait(PATIENCE), 0)

    def test_3_lines(self) -> None:
        self.serve("lines")
        peer = self.connect()
        peer.sendall(b"hello\nwor")
        self.assertEqual(peer.recv(100), b"line 1 has 5 bytes\n")
        peer.sendall(b"ld!\r\n")
        self.assertEqual(peer.recv(100), b"line 2 has 6 bytes\n")

    def test_4_durable(self) -> None:
        self.serve("durable")
        answers = self.ask(b"list eggs\n../list up\nlist eggs and milk\nlist\n")
        self.assertEqual(answers, b"saved\nfailed: Invalid argument\n" * 2)
        saved = {note.name: note.read_text() for note in self.home.iterdir()}
        self.assertEqual(saved, {"list.note": "eggs and milk"})

    def test_5_cores(self) -> None:
        self.serve("cores")
        threads = Path(f"/proc/{self.child.pid}/task").glob("*/comm")
        loops = sum(name.read_text().startswith("notes") for name in threads)
        self.assertEqual(loops, len(os.sched_getaffinity(0)))
        for i in range(4):
            self.assertEqual(self.ask(b"n%d text %d\n" % (i, i)), b"saved\n")
            self.assertEqual((self.home / f"n{i}.note").read_text(), f"text {i}")
        self.child.terminate()
        self.assertEqual(self.child.wait(PATIENCE), 0)

    def test_6_tls(self) -> None:
        for name in "cert.pem", "key.pem":
            shutil.copy(PROGRAMS / name, self.home)
        self.serve("tls")
        context = ssl.create_default_context(cafile=self.home / "cert.pem")
        with context.wrap_socket(self.connect(), server_hostname="localhost") as peer:
            peer.sendall(b"secret a ring\n")
            self.assertEqual(peer.recv(100), b"saved\n")
        self.assertEqual((self.home / "secret.note").read_text(), "a ring")
        self.connect().sendall(b"secret in plain text\n")
        self.assertIn("TLS", self.next_line())


class OnIoUring(OnEpoll):
    backend = "io_uring"


class OnPoll(OnEpoll):
    backend = "poll"


class Simulated(unittest.TestCase):
    def search(self, program: str, status: int) -> str:
        run = subprocess.run([PROGRAMS / program], capture_output=True, text=True)
        self.assertEqual(run.returncode, status, run.stderr)
        return run.stderr

    def test_7_the_service_passes(self) -> None:
        self.assertIn("notes: 1000 seeds passed", self.search("simulate", 0))

    def test_7_the_planted_bug_is_found_and_shrunk(self) -> None:
        report = self.search("hasty", 1)
        self.assertRegex(report, r"It drew \d\d+ faults, and still fails with 1:")
        self.assertRegex(report, r"is \d+ ms late\n.*FAILED: version \d+ was saved, but the disk")


if __name__ == "__main__":
    unittest.main()
