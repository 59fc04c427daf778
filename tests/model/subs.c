/* Subscribers: readiness, and the rules of Handling. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "tests/model/model.h"

#define CONDITIONS (TL_READ | TL_WRITE | TL_READ_CLOSED)

static int number(const struct sub *sub)
{
    return (int)(sub - world.subs);
}

static struct sub *sub_of(void *self)
{
    struct sub *sub = *(struct sub **)self;
    REQUIRE(sub >= world.subs && sub < world.subs + COUNT(world.subs) && sub->payload == self);
    return sub;
}

/* What a file has ever been ready for. An event beyond that was meant for somebody else. */
static uint32_t plausible(const struct sub *sub)
{
    uint32_t bits = sub->invented | (sub->file->kind == SOCKET ? TL_WRITE : 0);
    if (sub->file->input_ended)
        return bits | TL_READ | TL_READ_CLOSED;
    return bits | (sub->file->fed ? TL_READ : 0);
}

static void check_event(const struct sub *sub, const tl_event *event)
{
    REQUIRE(sub->life.state == LIVE && !world.freeing);
    REQUIRE(event->sub.bits == sub->id.bits);
    EXPECT(event->fd, sub->fd);
    EXPECT(event->interest, sub->interest);
    REQUIRE(event->ready != 0 && (sub->interest & CONDITIONS));
    EXPECT(event->ready & ~((sub->interest & CONDITIONS) | TL_ERROR | TL_HANGUP), 0);
    REQUIRE(sub->closed_early || !(event->ready & ~plausible(sub)));
    REQUIRE(sub->last_call < world.turn);
    REQUIRE(!sub->spent);
}

static void on_event(tl_ctx *ctx, void *self, const tl_event *event)
{
    struct sub *sub = sub_of(self);
    note("event %#x for sub %d", event->ready, number(sub));
    REQUIRE(ctx == world.ctx);
    enter_stage(IO);
    check_event(sub, event);
    sub->last_call = world.turn;
    sub->spent = sub->interest & TL_ONESHOT;
    sub->news = 0;
    sub->again = 0;
    if (sub->file && !sub->inbound && (event->ready & TL_READ) && !one_in(3))
        read_some(sub->file);
    act_in_callback(&sub->life);
}

void let_go_of_file(struct sub *sub)
{
    if (sub->file)
        sub->file->holder = NULL;
    sub->file = NULL;
}

static void check_dropped_newest_first(const struct sub *sub)
{
    foreach (struct sub, other, world.subs)
        REQUIRE(other->life.state != LIVE || other->life.serial <= sub->life.serial);
}

static void on_drop(tl_ctx *ctx, void *self)
{
    struct sub *sub = sub_of(self);
    note("drop sub %d", number(sub));
    REQUIRE(tl_get(ctx, sub->id) == NULL);
    EXPECT(sub->ops, 0);
    EXPECT(timers_of(sub) + hooks_of(sub) + tasks_of(sub), 0);
    if (sub->life.state == LIVE)
        check_dropped_newest_first(sub);
    if (sub->lost_input)
        discard_input(sub->file);
    if (!sub->owns_fd)
        let_go_of_file(sub);
    act_in_drop(&sub->life);
    if (sub->owns_fd) {
        REQUIRE(fcntl(sub->fd, F_GETFD) >= 0);
        sub->file->fd = -1;
        let_go_of_file(sub);
    }
}

static uint32_t any_interest(void)
{
    static const uint32_t conditions[] = {
        0, 0, TL_READ, TL_READ, TL_READ, TL_WRITE, TL_READ | TL_WRITE, TL_READ_CLOSED, CONDITIONS};
    static const uint32_t modes[] = {0, 0, 0, 0, 0, TL_EDGE, TL_ONESHOT, TL_EDGE | TL_ONESHOT};
    uint32_t condition = *ANY(conditions);
    return condition | (*ANY(modes) & tl_modes(world.ctx));
}

static struct sub *live_sub_with(int fd)
{
    foreach (struct sub, sub, world.subs)
        if (sub->life.state == LIVE && sub->fd == fd && fd >= 0)
            return sub;
    return NULL;
}

static int expected_interest_error(const struct file *file, uint32_t interest)
{
    if (!(interest & CONDITIONS))
        return 0;
    return !file ? -EBADF : file->kind == REGULAR ? -EPERM : 0;
}

static int expected_add_error(const struct file *file, uint32_t interest)
{
    if (world.freeing)
        return -ESHUTDOWN;
    if (file && (file->holder || live_sub_with(file->fd)))
        return -EEXIST;
    return expected_interest_error(file, interest);
}

/* Whether the fd is open and the contract says if it is present, which it does not between a dying
 * borrower's last final callback and its drop. */
static bool can_offer(const struct file *file)
{
    const struct sub *holder = file->holder;
    if (file->kind == UNUSED || file->fd < 0)
        return false;
    return !holder || holder->life.state == LIVE || holder->owns_fd || holder->ops;
}

static void record_add(struct sub *sub, struct file *file, const tl_sub_opts *opts, tl_sub id,
                       unsigned char *self)
{
    REQUIRE((uintptr_t)self % opts->align == 0);
    for (size_t i = 0; i < opts->size; i++)
        EXPECT(self[i], 0);
    *(struct sub **)self = sub;
    *sub = (struct sub){.life = born(NULL),
                        .id = id,
                        .file = file,
                        .payload = self,
                        .fd = opts->fd,
                        .interest = opts->interest,
                        .news = CONDITIONS,
                        .last_call = world.turn - (world.stage != OUTSIDE && world.stage < IO),
                        .owns_fd = opts->flags & TL_OWN_FD};
    if (file)
        file->holder = sub;
}

void add_sub(void)
{
    struct sub *sub = ANY(world.subs);
    struct file *file = one_in(30) ? NULL : ANY(world.files);
    if (sub->life.state != GONE || (file && !can_offer(file)))
        return;
    tl_sub_opts opts = tl_sub_make(file ? file->fd : -1, any_interest(), on_event);
    opts.on_drop = on_drop;
    opts.size = sizeof(struct sub *) + below(100);
    opts.align = (size_t)8 << below(10);
    opts.flags = file && one_in(3) ? TL_OWN_FD : 0;
    note("add sub %d: fd %d, interest %#x, flags %d", number(sub), opts.fd, opts.interest,
         (int)opts.flags);
    tl_sub id;
    void *self;
    int expected = expected_add_error(file, opts.interest);
    EXPECT(tl_add(world.ctx, &opts, &id, &self), expected);
    if (expected == 0)
        record_add(sub, file, &opts, id, self);
}

/* Mostly a live one. In teardown the contract does not say which ids still are. */
static struct sub *any_sub(void)
{
    struct sub *sub = ANY(world.subs);
    return !world.freeing && (sub->life.state == LIVE || one_in(4)) ? sub : NULL;
}

static int expected_modify_error(const struct sub *sub, uint32_t interest)
{
    if (sub->life.state != LIVE)
        return -ENOENT;
    if (!sub->file && (interest & CONDITIONS))
        return -EBADF;
    if (sub->ops && (interest & (TL_EDGE | TL_ONESHOT)))
        return -EINVAL;
    return expected_interest_error(sub->file, interest);
}

static void modify(struct sub *sub, uint32_t interest)
{
    note("modify sub %d: %#x", number(sub), interest);
    int result = tl_modify(world.ctx, sub->id, interest);
    if (!sub->closed_early || sub->life.state != LIVE || !(interest & CONDITIONS))
        EXPECT(result, expected_modify_error(sub, interest));
    if (result < 0)
        return;
    sub->interest = interest;
    sub->news = CONDITIONS;
    sub->again = 0;
    sub->spent = false;
}

void modify_sub(void)
{
    struct sub *sub = any_sub();
    /* Whether a call that was asked for uses up a one-shot is left open. */
    if (sub)
        modify(sub, any_interest() & ~(sub->invented ? TL_ONESHOT : 0));
}

static void delete_one(struct sub *sub)
{
    note("delete sub %d", number(sub));
    if (sub->life.state != LIVE) {
        EXPECT(tl_delete(world.ctx, sub->id), -ENOENT);
        return;
    }
    uint64_t serial = sub->life.serial;
    bool held = sub->life.running || sub->ops;
    sub->life.state = DYING;
    sub->had_ops |= sub->ops > 0;
    if (!sub->owns_fd && !sub->had_ops)
        let_go_of_file(sub);
    WITHOUT_ALLOCATING(EXPECT(tl_delete(world.ctx, sub->id), 0));
    check_ended(&sub->life, serial, held);
}

void delete_sub(void)
{
    struct sub *sub = any_sub();
    if (sub)
        delete_one(sub);
}

void close_before_delete(void)
{
    struct sub *sub = any_sub();
    if (!sub || sub->life.state != LIVE || !sub->file || sub->owns_fd || sub->ops || sub->had_ops)
        return;
    /* The number would stay present, and a connection that was given it would be refused. */
    if (world.networked || world.uses_paths)
        return;
    struct file *file = sub->file;
    if (one_in(2))
        file->duplicate = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    note("close fd %d under sub %d, keeping %d", file->fd, number(sub), file->duplicate);
    EXPECT(close(file->fd), 0);
    file->fd = -1;
    let_go_of_file(sub);
    sub->closed_early = true;
    if (one_in(2))
        delete_one(sub);
}

void set_fd(void)
{
    struct sub *sub = any_sub();
    struct file *file = ANY(world.files);
    if (!sub || !can_offer(file))
        return;
    bool busy = sub->ops || (sub->interest & CONDITIONS);
    bool same = file->fd == sub->fd;
    int expected = expected_error(sub) ? expected_error(sub)
                   : busy              ? -EBUSY
                   : same              ? 0
                                       : expected_add_error(file, 0);
    note("give fd %d to sub %d", file->fd, number(sub));
    EXPECT(tl_set_fd(world.ctx, sub->id, file->fd), expected);
    if (expected)
        return;
    if (sub->owns_fd && !same)
        sub->file->fd = -1;
    let_go_of_file(sub);
    sub->file = file;
    sub->fd = file->fd;
    sub->closed_early = false;
    file->holder = sub;
}

void disown_fd(void)
{
    struct sub *sub = any_sub();
    if (!sub || (sub->life.state == LIVE && !sub->owns_fd))
        return;
    note("disown the fd of sub %d", number(sub));
    EXPECT(tl_disown_fd(world.ctx, sub->id), expected_error(sub));
    if (sub->life.state == LIVE)
        sub->owns_fd = false;
}

void call_again(void)
{
    struct sub *sub = any_sub();
    if (!sub || (sub->interest & TL_ONESHOT))
        return;
    note("call sub %d again", number(sub));
    EXPECT(tl_call_again(world.ctx, sub->id, TL_READ), expected_error(sub));
    sub->invented = TL_READ;
    sub->again = sub->interest & TL_READ;
}

/* The TCP layer has subscribers too. */
static bool is_layers(tl_sub id)
{
    foreach (struct sub, sub, world.subs)
        if (sub->id.bits == id.bits)
            return false;
    return world.networked;
}

void look_up_sub(void)
{
    struct sub *sub = any_sub();
    if (!sub)
        return;
    REQUIRE(tl_get(world.ctx, sub->id) == (sub->life.state == LIVE ? sub->payload : NULL));
    tl_sub found = tl_find(world.ctx, sub->fd);
    REQUIRE((is_layers(found) ? 0 : found.bits) == id_of(live_sub_with(sub->fd)).bits);
    int unseen = 0;
    foreach (struct sub, other, world.subs)
        unseen += other->life.state == LIVE;
    for (tl_sub id = tl_next(world.ctx, tl_no_sub()); id.bits; id = tl_next(world.ctx, id))
        unseen -= !is_layers(id) && sub_of(tl_get(world.ctx, id))->life.state == LIVE;
    EXPECT(unseen, 0);
}

/* Whenever no callback is running, only operations can keep a deleted subscriber undropped. */
void check_drops_done(void)
{
    foreach (struct sub, sub, world.subs) {
        if (sub->life.state == DYING)
            REQUIRE(sub->ops || (sub->had_ops && world.stage != OUTSIDE));
        else if (!sub->ops)
            sub->had_ops = false;
    }
}

/* The wanted conditions that hold now and that no operation is about to take away. */
static uint32_t lasting_conditions(const struct sub *sub)
{
    if (!sub->file || !(sub->interest & CONDITIONS))
        return 0;
    uint32_t contested = (sub->inbound ? TL_READ : 0) | (sub->outbound ? TL_WRITE : 0);
    return readiness(sub->file) & sub->interest & CONDITIONS & ~contested;
}

bool event_owed(void)
{
    foreach (struct sub, sub, world.subs) {
        if (sub->life.state != LIVE || sub->spent)
            continue;
        bool unpaid = sub->last_call <= world.owed_since;
        uint32_t due = sub->interest & TL_EDGE ? sub->news : unpaid ? CONDITIONS : 0;
        if (sub->again || (due && (due & lasting_conditions(sub))))
            return true;
    }
    return false;
}

/* Takes away every reason for the loop to keep calling, and no interest beyond that. */
void quiesce_subs(void)
{
    foreach (struct sub, sub, world.subs) {
        if (sub->life.state != LIVE)
            continue;
        if (sub->closed_early)
            delete_one(sub);
        else if (sub->file && !(sub->interest & (TL_EDGE | TL_ONESHOT)) &&
                 (readiness(sub->file) & sub->interest))
            modify(sub, sub->interest & ~readiness(sub->file));
    }
}
