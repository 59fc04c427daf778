# shellcheck shell=bash disable=SC2034 # The lists are for the scripts that source this.
# The Debian packages that the project needs, and installing them.

# Enough for bazel test //...
BASE_PACKAGES=(bazel-bootstrap liburing-dev libssl-dev check patch pkgconf python3)
# The benchmark's peers and the examples' libraries.
OPTIONAL_LIBRARIES=(libcurl4-openssl-dev libev-dev libevent-dev libhiredis-dev libuv1-dev)
# What the tests tagged "optional" run.
OPTIONAL_PROGRAMS=(curl doxygen ethtool fio iproute2 openssl redis-server redis-tools socat strace)
GUEST_PACKAGES=(busybox-static cpio qemu-system-x86)
LINT_PACKAGES=(clang clang-format clang-tidy git mypy shellcheck)
CONSUMER_PACKAGES=(cmake doxygen git man-db)
COMPAT_PACKAGES=(abigail-tools clang git)
COUNT_PACKAGES=(valgrind)
LIBC_PACKAGES=(musl-tools)

on_debian_12() {
    grep -qs '^12\.' /etc/debian_version
}

# apt_get ARGUMENT...: as root, and quietly.
apt_get() {
    local sudo=()
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y "$@" >/dev/null
}

# need_packages PACKAGE...: installs those that are missing on Debian 12. Elsewhere it names them
# and carries on, since their equivalents may be there.
need_packages() {
    local package missing=()
    for package; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! on_debian_12; then
        echo "This needs your system's equivalents of Debian's ${missing[*]}" >&2
        return 0
    fi
    echo "Installing ${missing[*]}" >&2
    if ! { apt_get update && apt_get install --no-install-recommends "${missing[@]}"; }; then
        echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
        return 1
    fi
    # A Bazel server remembers which libraries were missing.
    if command -v bazel >/dev/null; then
        bazel shutdown
    fi
}
