"""The project's own C targets, so that all are compiled alike."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra"]

def tl_library(name, copts = [], **kwargs):
    cc_library(name = name, copts = COPTS + copts, linkstatic = True, **kwargs)

def tl_binary(name, copts = [], linkopts = [], **kwargs):
    # Bazel links libstdc++ into everything.
    cc_binary(name = name, copts = COPTS + copts, linkopts = ["-Wl,--as-needed"] + linkopts, **kwargs)

def tl_test(name, copts = [], deps = [], size = "small", **kwargs):
    cc_test(
        name = name,
        copts = COPTS + copts,
        deps = deps + [Label("@check//:lib")],
        linkstatic = True,
        size = size,
        **kwargs
    )
