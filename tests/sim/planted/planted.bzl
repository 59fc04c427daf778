"""A test that the simulator finds a bug which a patch has planted in an example."""

load("//tools/rules:cc.bzl", "tl_binary", "tl_test")

def planted_bug(name, example, source, evidence):
    """Makes that test, and NAME_sim, which is the example's `sim` program with the bug.

    The patched file comes first in the link, so the example's own is left out of it.

    Args:
      name: of the test, and of its patch.
      example: its folder in tools/examples.
      source: the file that the patch changes.
      evidence: part of the report, which shows that it is of this bug.
    """
    folder = "//tools/examples/" + example
    original = folder + ":" + source
    native.genrule(
        name = name + "_source",
        testonly = True,
        srcs = [original, name + ".patch"],
        outs = [name + ".c"],
        cmd = "patch --quiet --follow-symlinks --read-only=ignore -o $@ $(location %s) $(location %s.patch)" % (original, name),
    )
    tl_binary(
        name = name + "_sim",
        testonly = True,
        srcs = [name + ".c"],
        deps = [folder + ":sim_main"],
    )
    tl_test(
        name = name,
        size = "medium",
        srcs = ["find.c", name + ".c"],
        local_defines = [
            "SEARCH=%s_search" % example,
            "EVIDENCE='\"%s\"'" % evidence,
        ],
        tags = ["planted"],
        deps = [folder + ":scenario", "//tests/support:harness"],
    )
