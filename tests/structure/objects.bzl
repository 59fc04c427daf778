"""The object files of a library, for a test to read their symbols."""

load("@thinloop_cc//:api.bzl", "cc_api")

def _objects_of(ctx):
    objects = [
        file
        for linker_input in ctx.attr.library[cc_api.CcInfo].linking_context.linker_inputs.to_list()
        if linker_input.owner.workspace_name == ctx.label.workspace_name
        for library in linker_input.libraries
        for file in library.pic_objects or library.objects
    ]
    return [DefaultInfo(files = depset(objects), runfiles = ctx.runfiles(objects))]

objects_of = rule(
    implementation = _objects_of,
    attrs = {"library": attr.label(providers = [cc_api.CcInfo])},
    doc = "The objects of `library`, and of all that it depends on in this workspace.",
)
