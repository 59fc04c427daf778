"""Exposes a library that is installed on the machine as a repository of three targets.

@NAME//:lib is the library. If it is missing, only the targets that use it fail, naming its package.
@NAME//:if_found is the library and the macro HAVE_NAME, or nothing if it is missing.
@NAME//:found is a condition for select(), which holds unless it is missing.
"""

_PREAMBLE = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

# No platform names this setting, so its default always holds.
constraint_setting(name = "presence", default_constraint_value = ":{presence}")

constraint_value(name = "present", constraint_setting = ":presence")

constraint_value(name = "absent", constraint_setting = ":presence")

config_setting(name = "found", constraint_values = [":present"])
"""

_FOUND = _PREAMBLE.format(presence = "present") + """
cc_library(
    name = "lib",
    hdrs = glob(["include*/**/*.h"], allow_empty = True),
    includes = %r,
    linkopts = %r,
)

cc_library(name = "if_found", defines = [%r], deps = [":lib"])
"""

_MISSING = _PREAMBLE.format(presence = "absent") + """
genrule(name = "missing", outs = ["missing.h"], cmd = "echo '%s' >&2; false")

cc_library(name = "lib", hdrs = ["missing.h"])

cc_library(name = "if_found")
"""

def _program(ctx):
    ctx.file("BUILD.bazel", _PREAMBLE.format(presence = "present" if ctx.which(ctx.attr.program) else "absent"))

def _found(ctx, includes, linkopts):
    ctx.file("BUILD.bazel", _FOUND % (includes, linkopts, "HAVE_" + ctx.attr.library.upper()))

def _missing(ctx, packages):
    # A Bazel server looks for a library only once.
    advice = "%s is missing. Install it (Debian: %s), then run bazel shutdown."
    ctx.file("BUILD.bazel", _MISSING % (advice % (ctx.attr.library, packages)))

def _compiler(ctx):
    return ctx.os.environ.get("CC", "gcc")

def _output(ctx, *command):
    return [word for word in ctx.execute(command).stdout.strip().split(" ") if word]

def _pkg_config_library(ctx):
    if ctx.execute(["pkg-config", "--exists", ctx.attr.spec]).return_code:
        return _missing(ctx, "pkgconf " + ctx.attr.package)

    # The compiler searches its multiarch folder anyway, and most of libc's headers are in it.
    searched = ["-I/usr/include/" + arch for arch in _output(ctx, _compiler(ctx), "-print-multiarch")]
    includes = []
    for flag in _output(ctx, "pkg-config", "--cflags-only-I", ctx.attr.spec):
        if flag not in searched:
            includes.append("include%d" % len(includes))
            ctx.symlink(flag[2:], includes[-1])
    libs = _output(ctx, "pkg-config", "--libs", ctx.attr.spec)
    return _found(ctx, includes, libs + ["-Wl,-rpath," + lib[2:] for lib in libs if lib[:2] == "-L"])

def _plain_library(ctx):
    probe = [_compiler(ctx), "-fsyntax-only", "-include", ctx.attr.header, "-xc", "/dev/null"]
    if ctx.execute(probe).return_code:
        return _missing(ctx, ctx.attr.package)
    return _found(ctx, [], ctx.attr.linkopts)

_ATTRS = {
    "library": attr.string(doc = "Its name, which Bazel's modules would mangle.", mandatory = True),
    "package": attr.string(doc = "The Debian package that has it.", mandatory = True),
}

pkg_config_library = repository_rule(
    doc = "A library that pkg-config knows.",
    implementation = _pkg_config_library,
    attrs = dict(_ATTRS, spec = attr.string(doc = "What to ask pkg-config for.", mandatory = True)),
    environ = ["CC", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_PATH"],
    local = True,
)

system_program = repository_rule(
    doc = "A program on the PATH, for which there is only the target `found`.",
    implementation = _program,
    attrs = {"program": attr.string(mandatory = True)},
    environ = ["PATH"],
    local = True,
)

plain_library = repository_rule(
    doc = "A library without a .pc file, in the compiler's own search path.",
    implementation = _plain_library,
    attrs = dict(
        _ATTRS,
        header = attr.string(doc = "A header that shows it is there.", mandatory = True),
        linkopts = attr.string_list(mandatory = True),
    ),
    environ = ["CC"],
    local = True,
)
