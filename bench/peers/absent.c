/* What stands for each library unless its own file, which needs it installed, is linked. */
#include "bench/peers/peer.h"
#include "bench/scenarios/tls.h"

#define UNLESS_LINKED __attribute__((weak))

UNLESS_LINKED const peer libev_peer = {.name = "libev", .lacks = "libev-dev"};
UNLESS_LINKED const peer libevent_peer = {.name = "libevent", .lacks = "libevent-dev"};
UNLESS_LINKED const peer libuv_peer = {.name = "libuv", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_write_peer = {.name = "libuv-write", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_spin_peer = {.name = "libuv-spin", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_dsync_peer = {.name = "libuv-dsync", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_fs_peer = {.name = "libuv-fs", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_mmsg_peer = {.name = "libuv-mmsg", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_queue_peer = {.name = "libuv-queue", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libuv_gso_peer = {.name = "libuv-gso", .lacks = "libuv1-dev"};
UNLESS_LINKED const peer libevent_tls_peer = {.name = "libevent", .lacks = "libevent-dev"};
UNLESS_LINKED const peer libevent_tls_bulk_peer = {.name = "libevent", .lacks = "libevent-dev"};
UNLESS_LINKED const peer openssl_peer = {.name = "openssl", .lacks = "libssl-dev"};

UNLESS_LINKED void make_tls_identity(void)
{
}

UNLESS_LINKED void free_tls_identity(void)
{
}

UNLESS_LINKED server start_tls_server(const subject *self)
{
    (void)self;
    leave_out("built without libssl-dev");
}
