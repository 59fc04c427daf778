/* The mock's readiness: records of what the core asked, and injected events.
 *
 * A watch is pinned from its removal until the end of a wait that leaves no event queued for it,
 * much as io_uring keeps one until its last completion has been read. */
#include "backends/mock/driver.h"

/* A watch's state is a count of its queued events, above two flags. */
enum {
    REPORTED = 1, /* by the wait that is under way */
    PINNED = 2,   /* and in the driver's `removed`, even if tl_set_fd has added it again */
    ONE_EVENT = 4,
};

typedef struct mock_event {
    struct link link;
    tl_watch *watch;
    uint32_t ready;
} mock_event;

static mock_event *event_of(struct link *link)
{
    return link ? container_of(link, mock_event, link) : NULL;
}

static int note(tl_driver *mock, tl_mock_action action, const tl_watch *watch, int error)
{
    mock->records[mock->record_count++ % TL_MOCK_RECORD_LIMIT] = (tl_mock_record){
        .action = action,
        .error = error,
        .sub = tl_watch_sub(watch),
        .fd = watch->fd,
        .interest = watch->wanted,
    };
    return error;
}

int tl__mock_add(tl_driver *mock, tl_watch *watch)
{
    return note(mock, TL_MOCK_ADD, watch, mock_take_failure(mock, TL_MOCK_ADD));
}

int tl__mock_modify(tl_driver *mock, tl_watch *watch, uint32_t before)
{
    (void)before;
    int error = watch->wanted ? mock_take_failure(mock, TL_MOCK_MODIFY) : 0;
    return note(mock, TL_MOCK_MODIFY, watch, error);
}

void tl__mock_remove(tl_driver *mock, tl_watch *watch, uint32_t before)
{
    (void)before;
    note(mock, TL_MOCK_DELETE, watch, 0);
    if (watch->state & PINNED)
        return;
    watch->state += PINNED;
    tl_watch_pin(watch);
    watch->link = mock->removed;
    mock->removed = watch;
}

static void unpin_finished(tl_driver *mock)
{
    for (tl_watch **at = &mock->removed; *at;) {
        tl_watch *watch = *at;
        if (watch->state >= ONE_EVENT) {
            at = &watch->link;
        } else {
            *at = watch->link;
            watch->state -= PINNED;
            tl_watch_unpin(mock->host, watch);
        }
    }
}

static void dequeue(tl_driver *mock, mock_event *event)
{
    event->watch->state -= ONE_EVENT;
    fifo_remove(&mock->events, &event->link);
    mock_free(mock->host, event);
}

int tl__mock_report_events(tl_driver *mock, tl_ready *records, int capacity)
{
    int count = 0;
    mock_event *next = event_of(mock->events.first);
    while (next && count < capacity) {
        mock_event *event = next;
        next = event_of(fifo_next(&mock->events, &event->link));
        if (event->watch->state & REPORTED)
            continue;
        event->watch->state += REPORTED;
        records[count++] = (tl_ready){.ready = event->ready, .watch = event->watch};
        dequeue(mock, event);
    }
    for (int i = 0; i < count; i++)
        records[i].watch->state -= REPORTED;
    unpin_finished(mock);
    return count;
}

void tl__mock_discard_events(tl_driver *mock)
{
    while (mock->events.first)
        dequeue(mock, event_of(mock->events.first));
    unpin_finished(mock);
}

static tl_watch *find_watch(tl_driver *mock, tl_sub sub)
{
    for (tl_watch *watch = mock->removed; watch; watch = watch->link)
        if (tl_watch_sub(watch).bits == sub.bits)
            return watch;
    tl_watch *watch = tl_watch_next(mock->host, NULL);
    while (watch && tl_watch_sub(watch).bits != sub.bits)
        watch = tl_watch_next(mock->host, watch);
    return watch;
}

int tl_mock_inject(tl_ctx *ctx, tl_sub sub, uint32_t ready)
{
    tl_driver *mock = mock_of(ctx);
    if (!mock)
        return mock_refusal(ctx);
    if (!ready || ready & ~(TL_CONDITIONS | TL_ERROR | TL_HANGUP))
        return -EINVAL;
    tl_watch *watch = sub.bits ? find_watch(mock, sub) : NULL;
    if (!watch)
        return -ENOENT;

    mock_event *event = mock_alloc(mock->host, sizeof *event);
    if (!event)
        return -ENOMEM;
    *event = (mock_event){.watch = watch, .ready = ready};
    fifo_append(&mock->events, &event->link);
    watch->state += ONE_EVENT;
    return 0;
}

size_t tl_mock_record_count(tl_ctx *ctx)
{
    const tl_driver *mock = mock_of(ctx);
    return mock ? mock->record_count : 0;
}

int tl_mock_record_at(tl_ctx *ctx, size_t index, tl_mock_record *record)
{
    const tl_driver *mock = mock_of(ctx);
    if (!mock)
        return mock_refusal(ctx);
    if (index >= mock->record_count || mock->record_count - index > TL_MOCK_RECORD_LIMIT)
        return -ENOENT;
    *record = mock->records[index % TL_MOCK_RECORD_LIMIT];
    return 0;
}
