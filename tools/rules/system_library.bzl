"""Exposes a library that is installed on the machine as @NAME//:lib.

Bazel looks for a repository only when a target needs it, so a missing library fails just the
targets that use it.
"""

_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "lib",
    hdrs = glob(["include*/**/*.h"], allow_empty = True),
    includes = %r,
    linkopts = %r,
    visibility = ["//visibility:public"],
)
"""

def _probe(ctx, command):
    result = ctx.execute(command)
    if result.return_code:
        fail("%s is missing: install it (on Debian, the package %s).\n%s" %
             (ctx.name, ctx.attr.package, result.stderr))
    return [word for word in result.stdout.strip().split(" ") if word]

def _compiler(ctx):
    return ctx.os.environ.get("CC", "gcc")

def _pkg_config_library(ctx):
    if not ctx.which("pkg-config"):
        fail("pkg-config is missing: install it (on Debian, the package pkgconf).")

    # The compiler searches its multiarch folder anyway, and most of libc's headers are in it.
    multiarch = "/usr/include/" + ctx.execute([_compiler(ctx), "-print-multiarch"]).stdout.strip()
    includes = []
    for flag in _probe(ctx, ["pkg-config", "--cflags-only-I", ctx.attr.spec]):
        if flag[2:] != multiarch:
            includes.append("include%d" % len(includes))
            ctx.symlink(flag[2:], includes[-1])
    linkopts = _probe(ctx, ["pkg-config", "--libs", ctx.attr.spec])
    linkopts += ["-Wl,-rpath," + flag[2:] for flag in linkopts if flag.startswith("-L")]
    ctx.file("BUILD.bazel", _BUILD % (includes, linkopts))

pkg_config_library = repository_rule(
    doc = "A library that pkg-config knows.",
    implementation = _pkg_config_library,
    attrs = {
        "package": attr.string(doc = "The Debian package that has it.", mandatory = True),
        "spec": attr.string(doc = "What to ask pkg-config for.", mandatory = True),
    },
    environ = ["CC", "PKG_CONFIG_PATH"],
    local = True,
)

def _plain_library(ctx):
    _probe(ctx, [_compiler(ctx), "-fsyntax-only", "-include", ctx.attr.header, "-xc", "/dev/null"])
    ctx.file("BUILD.bazel", _BUILD % ([], ctx.attr.linkopts))

plain_library = repository_rule(
    doc = "A library without a .pc file, in the compiler's own search path.",
    implementation = _plain_library,
    attrs = {
        "header": attr.string(doc = "A header that shows it is there.", mandatory = True),
        "linkopts": attr.string_list(mandatory = True),
        "package": attr.string(doc = "The Debian package that has it.", mandatory = True),
    },
    environ = ["CC"],
    local = True,
)
