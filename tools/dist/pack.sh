#!/usr/bin/env bash
# Lays files out as an installation prefix, each by its kind, and packs that reproducibly.
# usage: pack.sh ARCHIVE FILE...
set -euo pipefail
umask 022

archive=$1
shift
prefix=$(mktemp -d)
trap 'rm -rf "$prefix"' EXIT

for file; do
    [[ $file == */thinloop/version.h ]] || continue
    version=$(awk '$2 ~ /^TL_VERSION_(MAJOR|MINOR|PATCH)$/ { print $3 }' "$file" | paste -sd .)
done

# fill_in FILE FOLDER
fill_in() {
    sed "s/@VERSION@/$version/" "$1" | install -D -m 644 /dev/stdin "$2/${1##*/}"
}

for file; do
    name=${file##*/}
    case /$file in
    */README.md) install -D -m 644 -t "$prefix/share/doc/thinloop" "$file" ;;
    */docs/*) install -D -m 644 "$file" "$prefix/share/doc/thinloop/docs/${file##*docs/}" ;;
    */man.tar) tar -xf "$file" -C "$prefix" --no-same-owner ;;
    *.h) install -D -m 644 -t "$prefix/include/thinloop" "$file" ;;
    *.a) install -D -m 644 -t "$prefix/lib" "$file" ;;
    *.pc) fill_in "$file" "$prefix/lib/pkgconfig" ;;
    *.cmake) fill_in "$file" "$prefix/lib/cmake/thinloop" ;;
    */lib*.so.*)
        install -D "$file" "$prefix/lib/${name%.*}.$version"
        ln -s "${name%.*}.$version" "$prefix/lib/$name"
        ln -s "$name" "$prefix/lib/${name%.*}"
        ;;
    # Prefixed, since a program called echo would shadow the system's.
    */echo) install -D "$file" "$prefix/bin/thinloop-echo" ;;
    */standalone) install -D "$file" "$prefix/bin/thinloop-bench" ;;
    *) echo "pack.sh: no place for $file" >&2 && exit 1 ;;
    esac
done

# A header is of no use without its library.
[[ -e $prefix/lib/libthinloop-tls.a ]] || rm "$prefix/include/thinloop/tls.h"

# Files only: an entry for a folder would reset the owner and mode of the prefix's own.
find "$prefix" ! -type d -printf '%P\n' | LC_ALL=C sort |
    tar -c -C "$prefix" -T - --owner=0 --group=0 --numeric-owner --mtime=2020-01-01T00:00Z |
    gzip -n >"$archive"
