/* The mock's table, its wait and its clock. */
#include <poll.h>
#include <sys/eventfd.h>

#include <thinloop/extension.h>

#include "backends/mock/driver.h"

static int mock_open(tl_host *host, const tl_backend_opts *opts, tl_driver **out)
{
    (void)opts;
    tl_extension extension = tl_extension_make(tl_mock_backend());
    /* Every kind, but for the two whose result is computed. */
    extension.kinds = extension.background_kinds = ~(TL_KIND(TL_REQ_WORK) | TL_KIND(TL_REQ_LOOKUP));
    int error = tl_host_extend(host, &extension);
    if (error)
        return error;
    tl_driver *mock = mock_alloc(host, sizeof *mock);
    if (!mock)
        return -ENOMEM;
    *mock = (tl_driver){.host = host, .now = TL_SEC, .wake_fd = -1};
    *out = mock;
    return 0;
}

static void mock_close(tl_driver *mock, bool forked)
{
    if (forked)
        return;
    tl__mock_discard_events(mock);
    mock_free(mock->host, mock);
}

static int mock_wake_on(tl_driver *mock, int fd)
{
    mock->wake_fd = fd;
    return 0;
}

/* Whether another thread has woken the loop, or does within poll(2)'s `timeout`. */
static bool woken(const tl_driver *mock, int timeout)
{
    struct pollfd wake = {.fd = mock->wake_fd, .events = POLLIN};
    eventfd_t count;
    return wake.fd >= 0 && poll(&wake, 1, timeout) > 0 && eventfd_read(wake.fd, &count) == 0;
}

/* Only a cancel or another thread can end this wait. A test would rather fail than hang. */
static int wait_forever(tl_driver *mock)
{
    tl__mock_enforce_cancels(mock);
    if (tl__mock_report_requests(mock))
        return 0;
    if (mock->wake_fd < 0)
        return -EDEADLK;
    woken(mock, -1);
    return 0;
}

static int mock_wait(tl_driver *mock, tl_ready *records, int capacity, int64_t deadline)
{
    int error = mock_take_failure(mock, TL_MOCK_WAIT);
    if (error)
        return error;

    int count = tl__mock_report_events(mock, records, capacity);
    bool completed = tl__mock_report_requests(mock);
    if (woken(mock, 0) || completed || count > 0)
        return count;
    if (deadline == TL_DEADLINE_NEVER)
        return wait_forever(mock);
    if (deadline > mock->now)
        mock->now = deadline;
    return 0;
}

static int64_t mock_clock(tl_driver *mock)
{
    mock->clock_reads++;
    return mock->now;
}

const tl_backend *tl_mock_backend(void)
{
    static const tl_backend backend = {
        .struct_size = sizeof backend,
        .name = "mock",
        .modes = TL_MODES,
        .open = mock_open,
        .close = mock_close,
        .add = tl__mock_add,
        .modify = tl__mock_modify,
        .remove = tl__mock_remove,
        .wait = mock_wait,
        .clock = mock_clock,
        .wake_on = mock_wake_on,
        .submit = tl__mock_submit,
        .cancel = tl__mock_cancel,
        .group_open = tl__mock_group_open,
        .group_give = tl__mock_group_give,
        .group_close = tl__mock_group_close,
    };
    return &backend;
}

int tl_mock_fail(tl_ctx *ctx, tl_mock_action action, int error)
{
    tl_driver *mock = mock_of(ctx);
    if (!mock)
        return mock_refusal(ctx);
    if (error > 0 || (action != TL_MOCK_ADD && action != TL_MOCK_MODIFY && action != TL_MOCK_WAIT))
        return -EINVAL;
    mock->failures[action] = error;
    return 0;
}

int tl_mock_advance(tl_ctx *ctx, int64_t delay_ns)
{
    tl_driver *mock = mock_of(ctx);
    if (!mock)
        return mock_refusal(ctx);
    if (delay_ns < 0 || delay_ns >= TL_DEADLINE_NEVER - mock->now)
        return -EINVAL;
    mock->now += delay_ns;
    return 0;
}

uint64_t tl_mock_clock_reads(tl_ctx *ctx)
{
    const tl_driver *mock = mock_of(ctx);
    return mock ? mock->clock_reads : 0;
}
