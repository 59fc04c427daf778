/* epoll loops that are told an fd and find its handler by hashing: in one look-up, or in the three
 * of a loop that maps the fd to an id, checks that the id is live, and fetches its subscriber. The
 * tables are as quick as such tables come: open addressing, half empty, one multiplication. */
#include "bench/peers/bare.h"
#include "bench/scenarios/dispatch.h"

typedef struct {
    uint64_t key; /* 0: vacant */
    size_t value;
} entry;

typedef struct {
    entry *entries;
    size_t mask;
} table;

static table table_for(size_t count)
{
    size_t size = 2;
    while (size < 2 * count)
        size *= 2;
    return (table){NEW(entry, size), size - 1};
}

static entry *look_up(table in, uint64_t key)
{
    size_t at = (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    while (in.entries[at & in.mask].key != key && in.entries[at & in.mask].key != 0)
        at++;
    return &in.entries[at & in.mask];
}

static void insert(table into, uint64_t key, size_t value)
{
    *look_up(into, key) = (entry){key, value};
}

static struct epoll_event events[BARE_BATCH];

static int watch_all(const dispatch_load *load)
{
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    for (const source *s = load->sources; s < load->sources + load->count; s++)
        watch_readable(epoll, s->fd, (epoll_data_t){.u64 = (uint64_t)s->fd});
    return epoll;
}

static void dispatch_by_one(dispatch_load *load)
{
    table by_fd = table_for(load->count);
    for (size_t i = 0; i < load->count; i++)
        insert(by_fd, (uint64_t)load->sources[i].fd, i);
    for (int epoll = watch_all(load);;)
        for (int i = 0, count = wait_for_events(epoll, events, -1); i < count; i++)
            source_ready(&load->sources[look_up(by_fd, events[i].data.u64)->value]);
}

static void dispatch_by_three(dispatch_load *load)
{
    table ids = table_for(load->count);
    table live = table_for(load->count);
    table by_id = table_for(load->count);
    for (size_t i = 0; i < load->count; i++) {
        insert(ids, (uint64_t)load->sources[i].fd, i + 1);
        insert(live, i + 1, true);
        insert(by_id, i + 1, i);
    }
    for (int epoll = watch_all(load);;) {
        for (int i = 0, count = wait_for_events(epoll, events, -1); i < count; i++) {
            size_t id = look_up(ids, events[i].data.u64)->value;
            if (look_up(live, id)->value)
                source_ready(&load->sources[look_up(by_id, id)->value]);
        }
    }
}

const peer hash1_peer = {.name = "hash-1", .dispatch = dispatch_by_one};
const peer hash3_peer = {.name = "hash-3", .dispatch = dispatch_by_three};
