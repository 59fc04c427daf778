#!/usr/bin/env python3
"""Checks that docs/seccomp.md lists every system call that the library makes.

A trace shows which feature makes a call, and what libc adds. The library's imports show the calls
on paths that no trace reaches. The arguments are the library's objects and sources.
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BACKENDS = ["io_uring", "epoll", "poll"]
FILES = [Path(argument) for argument in sys.argv[1:]]
TOUR = Path("tests/seccomp/tour").resolve()
NO_BACKEND = 77  # the tour's exit status

# The imports that make no system call, unless it is malloc's or one that the sources name.
PURE = re.compile(
    r"mem(chr|cmp|cpy|move|set)|str(c?spn|r?chr|n?cmp|n?len|sep|str|toul|error_r)|stpcpy|snprintf"
    r"|(m|c|re)alloc|aligned_alloc|free|ntoh[sl]|hton[sl]|inet_(ntop|pton)|cmsg_nxthdr|ferror"
    r"|sig(addset|emptyset|fillset|ismember)|sched_cpucount|getpagesize|secure_getenv|environ"
    r"|freeaddrinfo|gai_strerror|program_invocation_\w+|posix_spawnattr_\w+|pthread_self"
    r"|assert_fail|errno_location|stack_chk_fail|tls_get_addr|GLOBAL_OFFSET_TABLE_|syscall"
)

# The system calls behind the other imports. An import that is not here is taken to be the name of
# a system call, so a new one fails the test until it is on the page or in one of these two lists.
WRAPPERS = {
    r"[fl]?stat": "newfstatat",
    r"open": "openat",
    r"pread": "pread64",
    r"pwrite": "pwrite64",
    r"posix_fadvise": "fadvise64",
    r"recv": "recvfrom",
    r"send": "sendto",
    r"eventfd": "eventfd2",
    r"eventfd_read|fscanf": "read",
    r"eventfd_write|f(flush|printf|putc|puts|write)": "write",
    r"fopen": "openat newfstatat",
    r"fclose": "close",
    r"signalfd": "signalfd4",
    r"sigpending": "rt_sigpending",
    r"sigtimedwait": "rt_sigtimedwait",
    r"waitpid": "wait4",
    r"posix_spawnp": "clone3 execve",
    r"posix_spawn_file_actions_(init|destroy|addopen|adddup2)": "prlimit64 openat dup2",
    r"posix_spawn_file_actions_add(chdir|closefrom)_np": "chdir close_range",
    r"if_nametoindex|if_indextoname": "socket ioctl",
    r"getaddrinfo": "openat read socket",
    r"pthread_create": "clone3",
    r"pthread_sigmask": "rt_sigprocmask",
    r"pthread_setaffinity_np": "sched_setaffinity",
    r"pthread_setname_np": "prctl",
    r"pthread_(mutex_\w+|cond\w+|join|detach)|dl_iterate_phdr": "futex",
    r"io_uring_queue_(init_params|exit)": "io_uring_setup io_uring_register mmap munmap",
    r"io_uring_(submit\w*|get_events|sqring_wait)": "io_uring_enter",
    r"io_uring_(un)?register_\w+": "io_uring_register",
}


def read_page() -> dict[str, str]:
    """The text of each section, by its heading."""
    parts = re.split(r"^#+ (.+)\n", Path("docs/seccomp.md").read_text(), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2]))


PAGE = read_page()


def listed(section: str, backend: str) -> set[str]:
    """The calls in a section's table, and in those of the sections that it builds on."""
    calls: set[str] = set()
    for backends, names in re.findall(r"^\| (.+?) \| (.+?) \|", PAGE[section], re.MULTILINE):
        if backends == "all" or backend in backends.split(", "):
            calls.update(re.findall(r"`(\w+)`", names))
    for sentence in re.findall(r"This section builds on [^.]+", " ".join(PAGE[section].split())):
        for other in re.findall(r"\[(.+?)\]", sentence):
            calls |= listed(other, backend)
    return calls


def listed_anywhere(backends: list[str]) -> set[str]:
    return {call for section in PAGE for backend in backends for call in listed(section, backend)}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


STOPS = [line.split(" + ") for line in output_of(TOUR).splitlines()]


def traced(stop: int, backend: str) -> set[str] | None:
    """The calls between the tour's marks, or None if the kernel refuses the backend."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR")) as folder:
        run = subprocess.run(
            ["strace", "-f", "--detach-on=execve", TOUR, str(stop)],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "THINLOOP_BACKEND": backend},
            capture_output=True,
            text=True,
            timeout=30,
        )
    if run.returncode == NO_BACKEND:
        return None
    between = re.search(r'write\(1, "start"(.*)write\(1, "end"', run.stderr, re.DOTALL)
    assert between and not run.returncode, run.stderr[-3000:]
    calls = re.findall(r"^(?:\[pid +\d+\] )?(\w+)\(", between[1], re.MULTILINE)
    return {re.sub(r"^[fl]?stat$", "newfstatat", call) for call in calls}  # see "Other systems"


def imported(path: Path) -> set[str]:
    """The calls behind an object's imports from libc and liburing."""
    calls: set[str] = set()
    for symbol in output_of("nm", "--undefined-only", "--format=just-symbols", path).split():
        name = re.sub(r"^_+(isoc\d+_)?|_chk$|_2$", "", symbol)
        if not name.startswith("tl_") and not PURE.fullmatch(name):
            behind = (names for pattern, names in WRAPPERS.items() if re.fullmatch(pattern, name))
            calls.update(next(behind, name).split())
    return calls


def named(path: Path) -> set[str]:
    """The calls whose numbers a source file has, for syscall(2)."""
    names = re.findall(r"\b(?:SYS_|__NR_|syscall\((?=\d+,))(\w+)", path.read_text())
    return {name.lower() for name in names}


class Seccomp(unittest.TestCase):
    def test_each_feature_makes_only_the_calls_that_are_listed_for_it(self) -> None:
        for backend in BACKENDS:
            for stop, sections in enumerate(STOPS):
                calls = traced(stop, backend)
                if calls is None:
                    print(f"SKIP the traces on {backend}, which is unavailable")
                    break
                allowed = [listed(section, backend) for section in ["A plain loop", *sections]]
                with self.subTest(backend=backend, stop=stop, sections=sections):
                    self.assertIn("getpid", calls)  # the trace has been understood
                    self.assertEqual(calls.difference(*allowed), set())

    def test_the_tour_visits_every_table(self) -> None:
        tables = {section for section, text in PAGE.items() if "| Backend |" in text}
        visited = {section for sections in STOPS for section in sections}
        self.assertEqual(tables - visited, {"malloc", "pthreads"})

    def test_every_call_that_the_library_can_make_is_listed(self) -> None:
        every: set[str] = set()
        for path in FILES:
            calls = imported(path) if path.suffix == ".o" else named(path)
            backends = [backend for backend in BACKENDS if backend in path.parts] or BACKENDS
            every |= calls
            with self.subTest(str(path)):
                self.assertEqual(calls - listed_anywhere(backends), set())
        self.assertLessEqual({"ppoll", "epoll_pwait2"}, every)  # both kinds of file have been read

    def test_every_listed_name_is_a_system_call(self) -> None:
        names = ",".join(listed_anywhere(BACKENDS))
        output_of("strace", f"--trace={names}", "--output=/dev/null", TOUR)

    def test_the_example_is_the_list_for_a_plain_loop_on_epoll(self) -> None:
        example = PAGE["System calls for seccomp"].split("```")[1].removeprefix("text")
        self.assertEqual(set(example.split()), listed("A plain loop", "epoll"))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
