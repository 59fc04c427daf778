/* A connection's observers. */
#include "core/net/conn/conn.h"

void tl__observer_add(tl__conn *conn, tl__observer *observer, tl__observer_fn *on_event)
{
    assert(!tl__observer_find(conn, on_event));
    *observer = (tl__observer){.next = conn->observers, .on_event = on_event};
    conn->observers = observer;
}

void tl__observer_remove(tl__conn *conn, const tl__observer *observer)
{
    tl__observer **at = &conn->observers;
    while (*at != observer)
        at = &(*at)->next;
    *at = observer->next;
}

tl__observer *tl__observer_find(const tl__conn *conn, tl__observer_fn *on_event)
{
    tl__observer *observer = conn->observers;
    while (observer && observer->on_event != on_event)
        observer = observer->next;
    return observer;
}

void tl__observers_tell(tl__conn *conn, conn_event event)
{
    for (tl__observer *observer = conn->observers, *next; observer; observer = next) {
        next = observer->next;
        observer->on_event(observer, conn, event);
    }
}
