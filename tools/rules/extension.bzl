"""The system libraries, for MODULE.bazel. Bazel 4 never loads this file."""

load(":deps.bzl", "thinloop_dependencies")

def _system_libraries(_ctx):
    thinloop_dependencies()

system_libraries = module_extension(implementation = _system_libraries)
