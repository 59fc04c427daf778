#!/usr/bin/env bash
# Has Doxygen make man pages from the public headers, and packs them as share/man.
# usage: generate.sh TAR DOXYFILE HEADER...
set -euo pipefail
umask 022

tar=$1 doxyfile=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cat "$doxyfile" - <<END | doxygen -
INPUT = $*
INPUT_FILTER = "python3 ${doxyfile%/*}/filter.py"
LAYOUT_FILE = ${doxyfile%/*}/layout.xml
STRIP_FROM_INC_PATH = ${1%/thinloop/*}
OUTPUT_DIRECTORY = "$work/share"
END

man=$work/share/man
# Doxygen also links a page for each member of a struct, and free(3) is not ours.
find "$man/man3" -type f ! -iname 'tl_*' ! -name 'thinloop*' -delete
sed -i -E -f - "$man"/man3/* <<'END'
# No date, so that builds are reproducible.
/^\.TH /s/ 3 "[^"]*"/ 3 ""/
# Prototypes belong to the synopsis.
/^\.SH "PROTOTYPES"/d
# Terminals have no constant-width font to switch to.
s/\\fC/\\fB/g
# See QUOTE in filter.py.
s/″/\\(dq/g
# A paragraph that follows a table starts with a stray space.
/^\.nf/,/^\.fi/!s/^ +//
END
mkdir "$man/man7"
sed '/^\.TH /s/ 3 / 7 /' "$man/man3/thinloop.3" >"$man/man7/thinloop.7"
rm "$man/man3/thinloop.3"
tar -cf "$tar" -C "$work" share
