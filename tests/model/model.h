/* A model of the contract, kept beside a real loop while a random program drives both.
 *
 * Each file models one kind of thing. Its actions make a call and compare the result with the
 * model's, its callbacks check that they were allowed (safety), and its "owed" function says
 * whether the loop has yet to make a callback that it must (liveness). Any callback may act. */
#ifndef TESTS_MODEL_MODEL_H
#define TESTS_MODEL_MODEL_H

#include <thinloop/thinloop.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `type` and `item` make a declaration */
#define foreach(type, item, array) for (type *item = (array); item < (array) + COUNT(array); item++)
#define ANY(array) (&(array)[below(COUNT(array))])

/* report.c: the record of the program under way, which outlives a crash. */

void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
size_t notes_made(void);
void forget_notes_after(size_t count);
_Noreturn void broken(const char *file, int line, const char *rule);
void compare(const char *file, int line, const char *call, int64_t actual, int64_t expected);

#define REQUIRE(rule) ((rule) ? (void)0 : broken(__FILE__, __LINE__, #rule))
#define EXPECT(call, expected) compare(__FILE__, __LINE__, #call, (int64_t)(call), expected)

/* How long anything that must happen may take. */
#define PATIENCE (20 * TL_SEC)

/* The parts of a turn, in order. */
enum stage {
    OUTSIDE,
    BEFORE_WAIT,
    WAITING,
    IO,
    TIMERS,
    TASKS,
    END_OF_TURN
};

/* The life of a subscriber, timer or hook. A GONE one keeps its id, as a stale one to try. */
struct life {
    enum {
        GONE,
        LIVE,
        DYING
    } state;
    uint64_t serial; /* of its birth */
    uint64_t turn;   /* in which it was born */
    int running;     /* its callbacks on the stack, and those of what it owns */
    struct sub *owner;
};

/* An open file, with its far end in the program's hands. */
struct file {
    enum {
        UNUSED,
        SOCKET,
        LISTENER,
        REGULAR
    } kind;
    int fd, peer, duplicate; /* -1 once closed */
    struct sub *holder;      /* that makes the fd present */
    uint64_t fed, consumed;  /* inbound bytes or connections */
    uint64_t sent, drained;  /* hashes of the outbound bytes reported, and of those that came */
    bool input_ended;
};

struct sub {
    struct life life;
    tl_sub id;
    struct file *file; /* NULL if it has no fd, or no longer */
    void *payload;
    int fd;
    uint32_t interest;
    uint32_t news;     /* conditions that an edge subscriber has not been told of */
    uint32_t again;    /* from tl_call_again, and owed */
    uint32_t invented; /* all that tl_call_again was ever given */
    uint64_t last_call;
    int ops, inbound, outbound; /* in flight */
    bool owns_fd, closed_early, spent, had_ops, lost_input;
    bool spared; /* dying by a close that nobody has asked to end, so its operations go on */
};

extern struct world {
    tl_loop *loop;
    tl_ctx *ctx;
    tl_remote *remote;
    tl_bufpool *pool;
    uint64_t random, serial, turn;
    int64_t turn_began;  /* no timer that this turn sets counts from earlier */
    uint64_t moment;     /* differs whenever the loop may have waited */
    uint64_t owed_since; /* a level-triggered subscriber called after this turn is paid */
    enum stage stage;
    int depth, drops, cancelled_tasks; /* callbacks on the stack: all, and of two kinds */
    int calls, cancellations;          /* in this turn: what tl_loop_run_once counts, or may */
    int fuel;                          /* actions left for callbacks to take */
    long blocks;                       /* from the allocator */
    bool must_not_allocate, must_wake, freeing;
    bool real_time, embedded; /* whether deadlines may be near; whether an outer loop sleeps */
    bool sqpoll;
    bool simulated;        /* and so with no embedding, no custom operation and no child */
    bool may_run, running; /* whether a turn may be a whole tl_loop_run; whether this one is */
    bool networked, moves_input; /* whether it uses the TCP layer; whether on_data may swap */
    bool uses_pieces, uses_udp;  /* beside plain sends over streams */
    bool uses_filters;
    bool uses_paths;     /* and so has fds and subscribers that the loop has made */
    bool has_multishots; /* custom ones, whose completions even a delete may have to keep */
    bool dropped_last;   /* the user's pointer, which no callback may follow */
    uint64_t net_calls, tcp_links; /* that layer's callbacks, and its links over TCP, so far */
    struct file files[12];
    struct sub subs[16];
} world;

/* world.c */
size_t below(size_t limit);
bool one_in(size_t n);
struct life born(struct sub *owner);
bool is_live(const struct life *life);
struct sub *any_owner(void);
tl_sub id_of(const struct sub *owner);
int expected_error(const struct sub *target);
void enter_stage(enum stage stage);
void act_in_callback(struct life *life);
void act_in_drop(struct life *life);
void check_ended(const struct life *life, uint64_t serial, bool held);
void act(void);

struct action {
    void (*take)(void);
    size_t weight;
};

void take_action(const struct action *actions, size_t count);

/* Makes a call that is documented not to allocate. The callbacks under it may. */
#define WITHOUT_ALLOCATING(statement)                                                              \
    do {                                                                                           \
        world.must_not_allocate = true;                                                            \
        statement;                                                                                 \
        world.must_not_allocate = false;                                                           \
    } while (0)

/* files.c */
#define FILE_SIZE 8192
unsigned char pattern(uint64_t position);
uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t size);
uint32_t readiness(const struct file *file);
void consume(struct file *file, const unsigned char *bytes, size_t size);
void read_some(struct file *file);
void discard_input(struct file *file);
void take_output(struct file *file);
void check_released(void);
void close_files(void);
void open_file(void), close_file(void), close_duplicate(void);
void feed_file(void), drain_file(void), end_input(void);

/* subs.c */
void add_sub(void), modify_sub(void), delete_sub(void), look_up_sub(void);
void call_again(void), set_fd(void), disown_fd(void), close_before_delete(void);
void let_go_of_file(struct sub *sub);
void quiesce_subs(void);
void check_drops_done(void);
bool event_owed(void);

/* timers.c */
void set_timer(void), rearm_timer(void), cancel_timer(void);
void quiesce_timers(void), forget_timers(void);
int timers_of(const struct sub *owner);
bool timer_owed(void);

/* tasks.c */
void defer_task(void), post_task(void), wake_loop(void);
int tasks_of(const struct sub *owner);
void check_tasks_ran(void);
bool task_owed(void);

/* hooks.c */
void add_hook(void), delete_hook(void);
int hooks_of(const struct sub *owner);
void check_hooks_ran(uint32_t phases), forget_hooks(void);

/* ops.c */
#define POOL_BUFFERS 3
#define POOL_BUFFER_SIZE 64
void submit_op(void), cancel_op(void), release_buffer(void);
void check_buffers_untouched(void);
bool op_owed(void), output_pending(void);
int64_t any_op_deadline(void);
int expected_submit_error(const struct sub *sub);
bool may_be_cancelled_with(const struct sub *sub);

/* storage.c */
void submit_storage_op(void), cancel_storage_op(void);
void open_folder(void), remove_folder(void);
bool storage_owed(void);

/* instruments.c */
void change_spin(void), change_instruments(void), add_span(void);
void check_instruments(void), close_instruments(void);

/* user_data.c */
void set_user_data(void), check_user_data_dropped(void);

/* net.c, and the files that net.h names */
void act_on_net(void), check_net(void), drain_peers(void), close_net(void);
bool net_owed(void), net_pending(void);
void note_pending(void);

/* program.c */
bool anything_owed(void);
/* Runs the program that `seed` stands for. Returns 0, or the error that refused it a ring. */
int run_program(uint64_t seed);

#endif
