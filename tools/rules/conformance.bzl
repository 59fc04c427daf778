"""Runs tests on a backend: the conformance suite, or any library of tests."""

load(":cc.bzl", "tl_binary", "tl_test")

# The built-in backends, and the ways of driving them that take other paths through the code.
VARIANTS = {
    "epoll": {"backend": "epoll"},
    "epoll_spin": {"backend": "epoll", "spin_ns": 100000},
    "io_uring": {"backend": "io_uring"},
    "io_uring_spin": {"backend": "io_uring", "spin_ns": 100000},
    "io_uring_sqpoll": {"backend": "io_uring", "sqpoll": True},
    "poll": {"backend": "poll"},
}

def _variant_test(name, deps, backend, function = None, spin_ns = 0, sqpoll = False, **kwargs):
    defines = ["VARIANT_SPIN_NS=%d" % spin_ns] + (["VARIANT_SQPOLL"] if sqpoll else [])
    tl_test(
        name = name,
        srcs = [Label("//tests/support:variant.c")],
        local_defines = defines + [
            "VARIANT_FUNCTION=" + function if function else "VARIANT_BACKEND=" + backend,
        ],
        deps = deps + ([backend] if function else []) + [Label("//tests/support")],
        **kwargs
    )

def conformance_test(name, backend, function = None, benchmark = None, size = "medium", **kwargs):
    """The conformance suite on one backend, and if asked for, the benchmark.

        conformance_test(name = "conformance", backend = ":mine", function = "my_backend")

    Args:
      name: of the test.
      backend: a cc_library that holds the backend, or the name of a built-in one.
      function: with a cc_library, its `const tl_backend *function(void)`.
      benchmark: with a cc_library, a name for a binary that measures it beside the built-in ones.
      size: as for any test.
      **kwargs: spin_ns for a loop that busy-polls, sqpoll for io_uring, and any test's attributes.
    """
    _variant_test(name, [Label("//tests/conformance:suite")], backend, function, size = size, **kwargs)
    if benchmark:
        tl_binary(
            name = benchmark,
            srcs = [Label("//bench:main.c")],
            local_defines = ["OUTSIDE_BACKEND=" + function],
            deps = [backend, Label("//bench:lib")],
        )

def per_backend_tests(deps, prefix = "", variants = VARIANTS.keys(), **kwargs):
    """One test for each variant, named prefix + variant.

    Args:
      deps: libraries of tests written on //tests/support, with alwayslink = True.
      prefix: for the tests' names.
      variants: keys of VARIANTS.
      **kwargs: any test's attributes.
    """
    for variant in variants:
        _variant_test(prefix + variant, deps, **dict(VARIANTS[variant], **kwargs))
