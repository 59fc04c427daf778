/* The loop's side of its remote. All but tl__mailbox_open need ctx->remote. */
#ifndef THINLOOP_CORE_THREAD_MAILBOX_H
#define THINLOOP_CORE_THREAD_MAILBOX_H

#include <thinloop/remote.h>

struct mail {
    struct task *tasks; /* oldest first */
    bool quit;          /* after those */
};

/* Makes ctx->remote, unless it exists, and has the backend watch its eventfd. */
int tl__mailbox_open(tl_ctx *ctx);

/* Ends that watch, if there is one. */
void tl__mailbox_unwatch(tl_ctx *ctx);

/* Whether a task, a wake-up or a quit is waiting. */
bool tl__mailbox_has_mail(const tl_ctx *ctx);

/* Empties the mailbox. A closing loop refuses more from now on. */
struct mail tl__mailbox_take(tl_ctx *ctx);

/* One of those tasks no longer counts toward max_posted. */
void tl__mailbox_make_room(tl_ctx *ctx);

/* Says that the next mail must wake the loop; false if there is mail already. tl__mailbox_awake
 * undoes it.
 */
bool tl__mailbox_sleep(tl_ctx *ctx);
void tl__mailbox_awake(tl_ctx *ctx);

/* The backend has reported the eventfd. */
void tl__waker_drain(tl_ctx *ctx);

/* How often it has been written. */
uint64_t tl__waker_count(const tl_ctx *ctx);

/* Any thread. */

/* Writes the eventfd. */
void tl__waker_write(tl_remote *remote);

/* tl_remote_wake that also reaches a closing loop, which may be waiting for its workers. */
void tl__mailbox_wake(tl_remote *remote);

/* Whether the calling thread is the loop's. */
bool tl__mailbox_is_home(const tl_remote *remote);

/* Whether the loop refuses tasks. */
bool tl__mailbox_is_closed(const tl_remote *remote);

#endif
