/* The usual way to post: a locked queue, and an eventfd write each time. */
#include "bench/peers/locked_queue.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "bench/peers/bare.h"

typedef struct node {
    struct node *next;
    void (*run)(post_load *load, size_t index);
} node;

static struct {
    alignas(CACHE_LINE_PAIR) pthread_mutex_t lock;
    node *first;
    node **end;
    alignas(CACHE_LINE_PAIR) post_load *load;
    node *nodes;
    int doorbell;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .end = &queue.first};

void locked_queue_open(post_load *load)
{
    queue.load = load;
    queue.nodes = NEW(node, load->count);
    for (size_t i = 0; i < load->count; i++)
        queue.nodes[i].run = task_ran;
}

void locked_queue_push(size_t index)
{
    node *n = &queue.nodes[index];
    n->next = NULL;
    pthread_mutex_lock(&queue.lock);
    *queue.end = n;
    queue.end = &n->next;
    pthread_mutex_unlock(&queue.lock);
}

void locked_queue_run(void)
{
    pthread_mutex_lock(&queue.lock);
    node *next = queue.first;
    queue.first = NULL;
    queue.end = &queue.first;
    pthread_mutex_unlock(&queue.lock);
    for (node *n; (n = next);) {
        next = n->next;
        n->run(queue.load, (size_t)(n - queue.nodes));
    }
}

static void push_and_ring(size_t index)
{
    locked_queue_push(index);
    SYS(eventfd_write(queue.doorbell, 1));
}

static void post(post_load *load)
{
    static struct epoll_event events[BARE_BATCH];
    locked_queue_open(load);
    queue.doorbell = SYS(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    int epoll = SYS(epoll_create1(EPOLL_CLOEXEC));
    watch_readable(epoll, queue.doorbell, (epoll_data_t){0});
    start_producer(load, push_and_ring);
    for (;;) {
        if (wait_for_events(epoll, events, -1) > 0)
            SYS(eventfd_read(queue.doorbell, &(eventfd_t){0}));
        locked_queue_run();
    }
}

const peer locked_queue_peer = {.name = "locked-queue", .post = post};
