#!/usr/bin/env bash
# Bazel's --run_under for a test program: boots $GUEST_KERNEL in QEMU, with no network device,
# and runs the test there with its runfiles. Gives the test's output and exit status.
# usage: boot.sh PROGRAM [ARGUMENT...]
set -euo pipefail
: "${GUEST_KERNEL:?run this through tools/test --guest}"

program=$(command -v "$1")
root=$TEST_TMPDIR/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp}
cp "$(command -v busybox)" "$root/bin"
cp "$GUEST_KERNEL"/*.ko tools/guest/init "$root"
cp -RL . "$root/runfiles"
cp "$program" "$root/program"
ldd "$program" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$root"
{
    env | sed -En "s/^((CK|THINLOOP)_\w+|TEST_TOTAL_SHARDS|TEST_SHARD_INDEX)=(.*)/export \1='\3'/p"
    echo "exec /program" "${@:2}"
} >"$root/command"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$TEST_TMPDIR/initrd"

# The first serial port is the console; the second carries the exit status alone.
qemu-system-x86_64 -m 1024 -smp 2 -nodefaults -display none -no-reboot -nic none \
    -serial stdio -serial "file:$TEST_TMPDIR/status" \
    -kernel "$GUEST_KERNEL/vmlinuz" -initrd "$TEST_TMPDIR/initrd" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests' </dev/null | tr -d '\r'

status=$(tr -dc 0-9 <"$TEST_TMPDIR/status")
exit "${status:?the guest died before the test ended}"
