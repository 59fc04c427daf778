"""One static library out of a tree of cc_library targets."""

load("@thinloop_cc//:api.bzl", "cc_api")

def _whole_archive_impl(ctx):
    merged = cc_api.cc_common.merge_cc_infos(cc_infos = [dep[cc_api.CcInfo] for dep in ctx.attr.deps])
    objects = [
        object
        for linker_input in merged.linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for object in library.pic_objects or library.objects
    ]
    toolchain = ctx.attr._cc_toolchain[cc_api.cc_common.CcToolchainInfo]
    ctx.actions.run(
        executable = toolchain.ar_executable,
        # Append rather than replace: objects from different folders may share a name.
        arguments = ["qcsD", ctx.outputs.out.path] + [object.path for object in objects],
        inputs = depset(objects, transitive = [toolchain.all_files]),
        outputs = [ctx.outputs.out],
        mnemonic = "WholeArchive",
    )

whole_archive = rule(
    doc = "Position-independent, so that it can go into somebody's shared library too.",
    implementation = _whole_archive_impl,
    attrs = {
        "deps": attr.label_list(providers = [cc_api.CcInfo]),
        "out": attr.output(mandatory = True),
        "_cc_toolchain": attr.label(default = "@bazel_tools//tools/cpp:current_cc_toolchain"),
    },
)
