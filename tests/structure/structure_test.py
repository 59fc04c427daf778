#!/usr/bin/env python3
"""What the libraries' files refer to, as the linker sees it. The arguments are their objects."""

import re
import subprocess
import sys
import unittest
from pathlib import Path
from typing import NamedTuple

LAYERS = ["base", "sub", "sources", "thread", "io", "loop", "net"]
LARGEST_CIRCLE = 6

# All that any file of the core may use of libc. None of it touches the outside world.
PURE = re.compile(
    r"(__)?(mem(chr|cmp|cpy|move|set)|str(c?spn|r?chr|n?cmp|n?len|sep|str|toul)|stpcpy"
    r"|snprintf|(m|c|re)alloc|aligned_alloc|free|ntoh[sl]|hton[sl]|inet_ntop|inet_pton|cmsg_nxthdr)(_chk)?"
    r"|__(assert_fail|errno_location|stack_chk_fail|tls_get_addr)|_GLOBAL_OFFSET_TABLE_"
)
THREADS = re.compile(r"pthread_\w+|sem_\w+|sigfillset")

# The files of the core that reach the outside world, and with what besides THREADS.
SEAM = {
    "core/base/system": r".*",  # the defaults of tl_system
    "core/base/command": r".*",  # that of running a program
    "core/io/kinds": r".*",  # the blocking form of each kind of request
    "core/io/disk": r".*",  # those on files and paths
    "core/io/readiness": r"(__)?(recv|read)(_chk)?",  # that of a stream, which is inline
    "core/io/names": r".*",  # and that of a look-up
    # These only ask about the process that they run in, which no backend can stand in for.
    "core/base/address": r"if_nametoindex|if_indextoname",
    "core/io/region": r"fopen|fclose|ferror|(__isoc\d+_)?fscanf",
    "core/loop/loop": r"getpid",
    "core/base/cpus": r"getpid|sched_getaffinity|__sched_cpucount",
    "core/loop/thread": r"__sched_cpucount",
    # A trace is about the real process too, and is written to a real file.
    "core/loop/symbols": r"dl_iterate_phdr|(__)?(open|pread)\w*|close|program_invocation_name",
    "core/loop/json": r"getpid|program_\w+_name|(__)?f(error|flush|printf|putc|puts|write)\w*",
    "core/loop/save": r"fopen|fclose",
    # Another thread that waits for a loop does so in real time.
    "core/thread/call": r"clock_gettime",
    "core/net/producer": r"clock_gettime",
}

# The one file of the TCP layer that other threads wait in.
BLOCKS_OTHER_THREADS = "core/net/producer"

# What the TLS library may use besides PURE and libthinloop. It never touches a socket.
OPENSSL = re.compile(r"(ASN1|BIO|CRYPTO|ERR|EVP|OPENSSL|OSSL|PEM|SSL|TLS|X509|[ad]2i|i2d)_\w+|SHA256")
OPENSSL_ON_SOCKETS = re.compile(r"SSL_set_[rw]?fd|BIO_(new|s)_(socket|fd|connect|accept)")
TLS_LIBC = re.compile(r"pthread_mutex_\w+|(__)?(memmem|strdup|strerror|vsnprintf)(_chk)?")
TLS_SEAM = {"core/tls/source": r"(__)?(fopen|fread|ferror|fclose|setvbuf)(_chk)?"}


class File(NamedTuple):
    name: str  # such as core/io/lane
    defines: frozenset[str]
    uses: frozenset[str]

    @property
    def layer(self) -> int | None:
        top, layer = self.name.split("/")[:2]
        return LAYERS.index(layer) if top == "core" and layer != "tls" else None


def read_file(path: Path) -> File:
    listing = subprocess.run(["nm", "-gP", path], check=True, capture_output=True, text=True)
    symbols = [line.split()[:2] for line in listing.stdout.splitlines()]
    return File(
        name=source_of(path),
        defines=frozenset(name for name, kind in symbols if kind != "U"),
        uses=frozenset(name for name, kind in symbols if kind == "U"),
    )


def source_of(path: Path) -> str:
    """Bazel keeps PACKAGE/[FOLDER/]NAME.c as PACKAGE/_objs/TARGET/NAME[.pic].o."""
    return f"{str(path).partition('/_objs/')[0]}/{path.name.partition('.')[0]}"


EVERY_FILE = [read_file(Path(argument)) for argument in sys.argv[1:]]
SIM = [file for file in EVERY_FILE if file.name.startswith("backends/sim/")]
FILES = [file for file in EVERY_FILE if file not in SIM]
EXPORTED = set(re.findall(r"(tl_\w+);", Path("tools/dist/exports.lds").read_text()))
CORE = [file for file in FILES if file.layer is not None]
TLS = [file for file in FILES if file.name.startswith("core/tls/")]
DEFINERS = {symbol: file for file in FILES for symbol in file.defines}


def reachable(start: File) -> set[File]:
    found = {start}
    to_visit = [start]
    while to_visit:
        called = {DEFINERS[symbol] for symbol in to_visit.pop().uses if symbol in DEFINERS}
        to_visit += called - found
        found |= called
    return found


def from_libc(file: File) -> set[str]:
    return {name for name in file.uses if name not in DEFINERS and not PURE.fullmatch(name)}


class Structure(unittest.TestCase):
    def test_every_layer_has_been_read(self) -> None:
        self.assertEqual({file.layer for file in CORE}, set(range(len(LAYERS))))

    def test_a_layer_calls_upward_only_as_upcalls_h_says(self) -> None:
        declared = set(re.findall(r"\b(tl__\w+)\(", Path("core/base/upcalls.h").read_text()))
        upward = {
            symbol
            for file in CORE
            for symbol in file.uses & DEFINERS.keys()
            if (DEFINERS[symbol].layer or 0) > (file.layer or 0)
        }
        self.assertEqual(upward, declared)

    def test_few_files_call_each_other_in_a_circle(self) -> None:
        reach = {file: reachable(file) for file in FILES}
        for file in FILES:
            circle = sorted(other.name for other in reach[file] if file in reach[other])
            self.assertLessEqual(len(circle), LARGEST_CIRCLE, circle)

    def test_the_tcp_layer_uses_only_public_calls_and_no_system_call(self) -> None:
        net = [file for file in CORE if file.layer == LAYERS.index("net")]
        for file in net:
            private = {name for name in file.uses if name.startswith("tl__")}
            self.assertEqual({name for name in private if DEFINERS[name] not in net}, set())
            if file.name != BLOCKS_OTHER_THREADS:
                self.assertEqual(from_libc(file), set(), file.name)

    def test_the_rest_of_the_core_reaches_the_outside_only_through_the_seam(self) -> None:
        for file in CORE:
            allowed = re.compile(f"{THREADS.pattern}|{SEAM.get(file.name, '')}")
            stray = {name for name in from_libc(file) if not allowed.fullmatch(name)}
            with self.subTest(file.name):
                self.assertEqual(stray, set())

    def test_tls_uses_only_the_calls_that_libthinloop_exports(self) -> None:
        used = {name for file in TLS for name in file.uses & DEFINERS.keys()}
        borrowed = {name for name in used if DEFINERS[name] not in TLS}
        self.assertIn("tl_filter_new", borrowed)
        self.assertEqual(borrowed - EXPORTED, set())

    def test_the_simulator_uses_only_those_calls_and_the_core_knows_nothing_of_it(self) -> None:
        borrowed = {name for file in SIM for name in file.uses & DEFINERS.keys()}
        self.assertIn("tl_host_extend", borrowed)
        self.assertEqual(borrowed - EXPORTED, set())
        of_sim = {name for file in SIM for name in file.defines}
        self.assertEqual({name for file in FILES for name in file.uses & of_sim}, set())

    def test_tls_leaves_the_socket_to_the_connection(self) -> None:
        for file in TLS:
            seam = TLS_SEAM.get(file.name, "")
            allowed = re.compile(f"{OPENSSL.pattern}|{TLS_LIBC.pattern}|{seam}")
            stray = {name for name in from_libc(file) if not allowed.fullmatch(name)}
            stray |= {name for name in file.uses if OPENSSL_ON_SOCKETS.fullmatch(name)}
            with self.subTest(file.name):
                self.assertEqual(stray, set())

    def test_libthinloop_uses_neither_tls_nor_openssl(self) -> None:
        of_tls = {name for file in TLS for name in file.defines}
        for file in set(FILES) - set(TLS):
            stray = {name for name in file.uses if name in of_tls or OPENSSL.fullmatch(name)}
            self.assertEqual(stray, set(), file.name)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
