"""The source files of a library, for a test to search."""

_SourcesInfo = provider("The sources of a library and of its dependencies.", fields = ["files"])

def _collect(_target, ctx):
    own = getattr(ctx.rule.files, "srcs", []) + getattr(ctx.rule.files, "hdrs", [])
    below = [dep[_SourcesInfo].files for dep in getattr(ctx.rule.attr, "deps", [])]
    return [_SourcesInfo(files = depset(own, transitive = below))]

_sources = aspect(implementation = _collect, attr_aspects = ["deps"])

def _sources_of(ctx):
    every = ctx.attr.library[_SourcesInfo].files.to_list()
    files = [file for file in every if file.owner.workspace_name == ctx.label.workspace_name]
    return [DefaultInfo(files = depset(files), runfiles = ctx.runfiles(files))]

sources_of = rule(
    implementation = _sources_of,
    attrs = {"library": attr.label(aspects = [_sources])},
    doc = "The sources and headers of `library`, and of all that it depends on in this workspace.",
)
