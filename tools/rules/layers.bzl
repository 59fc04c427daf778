"""The layers of the core. Bazel's visibility lets each see only those that it is built on."""

load(":cc.bzl", "tl_library")

# From the bottom up. core/net is not among them, because it sees the public headers alone.
LAYERS = ["base", "sub", "sources", "thread", "io", "loop"]

def core_layer(name, state = [], state_deps = [], deps = [], **kwargs):
    """The library of this package's sources.

    Args:
      name: one of LAYERS, and the name of the package.
      state: the headers that declare the layer's part of a tl_ctx. They make a target of their own,
        `state`, which is all that core/base sees of a layer above it.
      state_deps: the other layers' states that those need.
      deps: beside the layer below.
      **kwargs: any library's attributes.
    """
    index = LAYERS.index(name)
    if state:
        tl_library(
            name = "state",
            hdrs = state,
            visibility = ["//core/%s:__pkg__" % layer for layer in ["base"] + LAYERS[index + 1:]],
            deps = state_deps + ["//core/base:structures"],
        )
    tl_library(
        name = name,
        srcs = native.glob(["**/*.c"]),
        hdrs = native.glob(["**/*.h"]),
        visibility = ["//core/%s:__pkg__" % layer for layer in LAYERS[index + 1:]] + ["//core:__pkg__"],
        deps = deps + (["//core/" + LAYERS[index - 1]] if index else []),
        alwayslink = True,
        **kwargs
    )
