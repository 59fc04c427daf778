/* What the files of the io_uring backend share. */
#ifndef THINLOOP_BACKENDS_IO_URING_DRIVER_H
#define THINLOOP_BACKENDS_IO_URING_DRIVER_H

#include <assert.h>
#include <liburing.h>

#include <thinloop/extension.h>

#include "core/base/compiler.h"
#include "core/base/copy_budget.h"

/* The low bits of user_data say what the rest is the address of. */
enum tag {
    TAG_WATCH,
    TAG_REQUEST,
    TAG_CANCEL, /* of that request */
    TAG_ALARM,
    TAG_FENCE,
    TAG_PROBE,  /* of limit_multishot */
    TAG_IGNORE, /* a poll's cancel or an update, of which only the target is to be trusted */
    TAG_QUIET,  /* a quiet send that has failed, or with no address their fence */
    TAG_MASK = 0x7,
};

/* The part of a watch's state that is not watch.c's alone. */
enum {
    WRITES_PLAINLY = 1 << 28, /* it is known to have neither O_SYNC nor O_DSYNC */
    PEERLESS =
        1 << 29, /* it had no peer when it was added, or reads datagrams: it may need relays */
    HAS_RELAYS = 1 << 30, /* it does, and has an entry in driver->relays */
};

/* What is known of the quiet sends that the core has yet to hear of. */
enum quiet_state {
    QUIET_NONE,    /* there are none */
    QUIET_PENDING, /* they may yet fail */
    QUIET_FENCED,  /* not after the CQE of a NOP that is in flight */
    QUIET_PASSED,  /* they cannot any more */
};

/* Watches in order of arrival, through their one link. */
struct queue {
    tl_watch *first;
    tl_watch **end; /* where the next goes */
    size_t length;
};

struct tl_driver {
    struct io_uring ring;
    tl_host *host;
    unsigned sqe_size, cqe_size; /* in both rings */

    /* watch.c */
    struct queue dirty;   /* the kernel's poll is not the one that they need */
    struct queue ready;   /* have something to report, or may have */
    size_t stale;         /* so many of those, from the first, have waited since an earlier turn */
    size_t dead;          /* removed, but still in a queue */
    size_t unreleased;    /* removed, but the kernel still holds or names the file */
    bool missed_cancel;   /* for lack of an SQE */
    unsigned large_turns; /* not 0 while batches are large */
    int scratch;          /* an empty epoll set, for its verdict on fds */

    /* wait.c */
    int64_t alarm; /* when the timeout in flight ends; TL_DEADLINE_NEVER if there is none */
    struct __kernel_timespec alarm_time;
    bool fencing;        /* a TAG_FENCE is in flight */
    bool released;       /* since the last park */
    bool host_clock;     /* CLOCK_MONOTONIC is known to have no time namespace's offset */
    int64_t napi_ns;     /* how long a wait in the kernel polls the device; 0 under SQPOLL */
    time_t device_until; /* the second until which it is sure to have one to poll */
    unsigned idle_flags; /* of an enter that sleeps without counting as iowait; 0 if none can */

    /* request.c */
    struct io_uring polled; /* ring_fd is -1 without TL_IO_URING_IOPOLL */
    size_t polled_count;    /* requests in it */
    size_t file_count;      /* requests on files and paths, in either ring */
    uintptr_t region;
    size_t region_size;

    /* disk.c */
    struct copy_budget copies;

    /* custom.c */
    uint64_t opcodes[4]; /* the set that the kernel has */

    /* quiet.c */
    enum quiet_state quiet;

    /* group.c */
    uint16_t last_group;
    bool probed;           /* the kernel has been asked whether it */
    bool limits_multishot; /* can end a multishot receive after so many bytes */

    /* relay.c */
    struct relays *relays; /* by fd */
    size_t relays_capacity;
    bool tracks_napi; /* the ring polls the devices of the sockets that wait in it */
};

static inline uint64_t tagged(const void *address, enum tag tag)
{
    return (uintptr_t)address | tag;
}

/* ring.c */

/* Makes room for so many SQEs, by submitting those before them if need be; false if that fails. */
bool tl__uring_reserve_sqes(tl_driver *driver, struct io_uring *ring, unsigned count);

/* Under SQPOLL the kernel moves the head as it finishes with each SQE. */
static inline bool has_free_sqe(const struct io_uring *ring)
{
    unsigned used = ring->sq.sqe_tail - io_uring_smp_load_acquire(ring->sq.khead);
    assert(used <= ring->sq.ring_entries);
    return used < ring->sq.ring_entries;
}

/* io_uring_get_sqe, without its tests. Only a custom request reads the rest of a large SQE. */
static inline struct io_uring_sqe *take_sqe(const tl_driver *driver, struct io_uring *ring)
{
    assert(has_free_sqe(ring));
    unsigned offset = (ring->sq.sqe_tail++ & ring->sq.ring_mask) * driver->sqe_size;
    struct io_uring_sqe *sqe = (void *)((char *)ring->sq.sqes + offset);
    *sqe = (struct io_uring_sqe){0};
    return sqe;
}

/* NULL if there is no room, and none can be made. */
static inline struct io_uring_sqe *next_sqe(tl_driver *driver, struct io_uring *ring)
{
    return likely(has_free_sqe(ring)) || tl__uring_reserve_sqes(driver, ring, 1)
               ? take_sqe(driver, ring)
               : NULL;
}

/* Queues a NOP, for the sake of its CQE. False if there is no room. */
bool tl__uring_queue_nop(tl_driver *driver, enum tag tag);

/* Submits without waiting. */
int tl__uring_flush(tl_driver *driver, struct io_uring *ring);

/* wait.c */

int tl__uring_wait(tl_driver *driver, tl_ready *records, int capacity, int64_t deadline);
void tl__uring_release(tl_driver *driver);
int tl__uring_park(tl_driver *driver);

/* watch.c */

int tl__uring_add(tl_driver *driver, tl_watch *watch);
int tl__uring_modify(tl_driver *driver, tl_watch *watch, uint32_t before);
void tl__uring_remove(tl_driver *driver, tl_watch *watch, uint32_t before);

/* Writes the SQEs that the dirty watches need. */
void tl__uring_arm(tl_driver *driver);

/* Whether that might allocate, for a relay. */
bool tl__uring_arming_allocates(const tl_driver *driver);

/* Takes in the CQE of a watch's poll. */
void tl__uring_polled(tl_driver *driver, tl_watch *watch, int result, bool more);

/* Turns the only CQE of a wait straight into a record, while no watch is ready. False if it has to
 * go through tl__uring_polled. */
bool tl__uring_report_alone(tl_driver *driver, tl_watch *watch, int result, bool more,
                            tl_ready *record);

/* Turns the ready watches, of which there is at least one, into records. */
int tl__uring_collect(tl_driver *driver, tl_ready *records, int capacity);

/* Lets go of the removed watches in the queues. */
void tl__uring_purge(tl_driver *driver);

/* sqe.c: the kinds that have an SQE on this ring. */
uint64_t tl__uring_declared_kinds(const tl_driver *driver);

/* request.c */

bool tl__uring_submit(tl_driver *driver, tl_request *request);
bool tl__uring_cancel(tl_driver *driver, tl_request *request);
bool tl__uring_can_poll(tl_driver *driver);
int tl__uring_register_region(tl_driver *driver, void *data, size_t size);

/* Take in the CQE of a request, and that of its cancel. */
void tl__uring_completed(tl_driver *driver, tl_request *request, const struct io_uring_cqe *cqe);
void tl__uring_cancelled(tl_driver *driver, tl_request *request, int result);

/* custom.c */

static inline bool has_opcode(const tl_driver *driver, unsigned opcode)
{
    return opcode <= UINT8_MAX && driver->opcodes[opcode / 64] >> opcode % 64 & 1;
}

/* quiet.c */

int64_t tl__uring_send_quietly(tl_driver *driver, tl_request *request);

/* Takes in a CQE with TAG_QUIET. */
void tl__uring_quiet_completed(tl_driver *driver, tl_request *request, int result);

/* For a wait that has left CQEs in the kernel, or failed to submit: sees that the sends are
 * confirmed all the same. */
void tl__uring_fence_sends(tl_driver *driver);

/* relay.c */

/* The fd to poll for reading in place of a watch's own, or -1. */
int tl__uring_relay_for_watch(tl_driver *driver, tl_watch *watch);

/* The conditions that hold for a watch that is polled in that way, or a negative errno. */
int tl__uring_relay_check(tl_driver *driver, const tl_watch *watch);

/* For a watch that HAS_RELAYS, as it is removed; and for all that are left. */
void tl__uring_relay_remove(tl_driver *driver, tl_watch *watch);
void tl__uring_relays_close(tl_driver *driver, bool forked);

/* group.c */

struct spare {
    void *data;
    uint32_t index;
};

struct tl_group_state {
    struct io_uring_buf_ring *ring; /* within this allocation, on a page boundary; or NULL */
    int mask;
    uint16_t id;
    uint32_t to_withhold; /* how many more buffers go on the stack; without a ring it never falls */
    uint32_t spare_count;
    struct spare spares[]; /* a stack of the free buffers that are not in the ring */
};

int tl__uring_group_open(tl_driver *driver, tl_group *group);
void tl__uring_group_give(tl_driver *driver, tl_group *group, uint32_t index, void *data);
void tl__uring_group_close(tl_driver *driver, tl_group *group);

/* After -ENOBUFS: puts more buffers in the ring. False if none had been withheld. */
bool tl__uring_group_widen(tl_group *group);

#endif
