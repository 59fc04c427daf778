"""A repository whose :api.bzl has CcInfo and cc_common on every version of Bazel.

Bazel 9 leaves them to rules_cc. Before Bazel 8, a workspace's rules_cc may be too old to have them.
"""

_FROM_RULES_CC = """\
load("@rules_cc//cc/common:cc_common.bzl", _cc_common = "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", _CcInfo = "CcInfo")
"""

_BUILT_IN = """\
_cc_common = cc_common
_CcInfo = CcInfo
"""

def bazel_major_version():
    # Debian's build does not know its own version.
    return int(native.bazel_version.partition(".")[0] or "4")

def _cc_api(ctx):
    source = _FROM_RULES_CC if bazel_major_version() >= 8 else _BUILT_IN
    ctx.file("BUILD.bazel")
    ctx.file("api.bzl", source + "cc_api = struct(CcInfo = _CcInfo, cc_common = _cc_common)\n")

cc_api_repository = repository_rule(_cc_api, local = True)
