/* Keeps messages from being published faster than the loop writes them.
 *
 * A connection makes one write in a turn, and any number of publishers can run in that turn. Left
 * alone, they would bring a subscriber that reads all it is sent to its cap. So requests wait for
 * turns of the loop and for the log, though never for a subscriber. */
#ifndef KV_PACE_H
#define KV_PACE_H

#include <thinloop/thinloop.h>

typedef struct pace pace;
typedef void pace_room_fn(tl_ctx *ctx, pace *self);

struct pace {
    size_t per_turn;
    size_t held; /* bytes of messages that no connection has been given */
    size_t owed; /* and of those that have yet to have their turn to be written */
    tl_task pay; /* runs once in each turn while any are owed */
    pace_room_fn *on_room;
};

/* `limit` is --client-memory in bytes. `on_room` is called as soon as there is room again, so that
 * those who have waited for it come first. */
void pace_init(pace *self, size_t limit, pace_room_fn *on_room);

bool pace_has_room(const pace *self);

/* Call the first when a message is made, and the second when its subscribers are given it. */
void pace_hold(pace *self, size_t size);
void pace_release(tl_ctx *ctx, pace *self, size_t size);

#endif
