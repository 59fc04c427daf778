# shellcheck shell=bash
# Compiling without Bazel, for another release's sources and for another libc.

# compile_each FOLDER COMPILER [FLAG...]: compiles each source named on its input, several at a
# time, to FOLDER/SOURCE.o.
compile_each() {
    local folder=$1 sources
    sources=$(cat)
    xargs dirname <<<"$sources" | sort -u | xargs -I {} mkdir -p "$folder/{}"
    xargs -I {} -P "$(nproc)" "${@:2}" -std=c11 -D_GNU_SOURCE -I. -Iinclude \
        -c {} -o "$folder/{}.o" <<<"$sources"
}

# build_library FOLDER COMPILER [FLAG...]: builds FOLDER/libthinloop.so.1, with every backend, from
# the tree in the current folder. It fails if libc and liburing leave any symbol undefined. TLS and
# the simulator are libraries of their own, and are left out.
build_library() {
    local folder=$1 objects
    find core backends -name '*.c' ! -path 'core/tls/*' ! -path 'backends/sim/*' |
        compile_each "$@" -fPIC -DWITH_EPOLL -DWITH_IO_URING -DWITH_POLL || return
    mapfile -t objects < <(find "$folder"/{core,backends} -name '*.o')
    ln -s libthinloop.so.1 "$folder/libthinloop.so"
    "${@:2}" -shared -o "$folder/libthinloop.so.1" "${objects[@]}" -luring -pthread \
        -Wl,--no-undefined,-soname,libthinloop.so.1,--version-script=tools/dist/exports.lds
}
