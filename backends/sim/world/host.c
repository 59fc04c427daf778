/* A host's life: starting its program, and the three ways in which that ends. */
#include <arpa/inet.h>
#include <strings.h>

#include <thinloop/address.h>

#include "backends/sim/disk/disk.h"
#include "backends/sim/driver/driver.h"
#include "backends/sim/net/net.h"

#define DEFAULT_DISK_SIZE (UINT64_C(1) << 30)

enum {
    HOST_DICE = 0x4057,
    USERS_DICE = 0x05e7,
};

static void start(struct alarm *alarm);

/* Nothing of the program's runs from here on. Its memory goes last, since the rest is in there. */
static void end_program(tl_sim_host *host, const char *how)
{
    tl__sim_drivers_abandon(host, how);
    tl__sim_threads_end(host);
    tl__sim_fds_close_all(host);
    tl__sim_memory_free(&host->memory);
    host->loops_opened = 0;
}

/* A second fault never brings the start forward. */
static void plan_start(tl_sim_host *host, int64_t span_ns)
{
    tl_sim *sim = host->sim;
    host->down_until = MAX(host->down_until, end_of(sim, span_ns));
    tl__sim_alarm_set(sim, &host->start, host->down_until, start);
    if (running_host(sim) == host)
        tl__sim_thread_vanish(sim);
}

static void run_program(void *arg)
{
    tl_sim_host *host = arg;
    tl_sim *sim = host->sim;
    tl_loop *loop = NULL;
    int error = tl_loop_new(&host->loop_opts, &loop);
    if (!error && (error = host->opts.start(loop, host->opts.arg)) >= 0)
        error = tl_loop_run(loop);
    (void)tl_loop_free(loop);
    TELL(sim, "%s exits%s%s", host->name, error ? ": " : "", error ? strerror(-error) : "");
    host->state = HOST_IDLE;
    host->has_finished = host->opts.flags & TL_SIM_RUN_ONCE;
    end_program(host, "exit");
    int64_t interval = sim->opts.fault_interval_ns;
    if (host->has_finished)
        tl__sim_thread_vanish(sim);
    plan_start(host, roll_magnitude(&host->dice, interval / 16, interval / 2));
}

static void start(struct alarm *alarm)
{
    tl_sim_host *host = container_of(alarm, tl_sim_host, start);
    bool has_program = host->opts.start && !host->has_finished;
    if (host->has_started)
        TELL(host->sim, "%s starts again", host->name);
    host->has_started = true;
    host->state = has_program ? HOST_RUNNING : HOST_IDLE;
    if (has_program)
        tl__sim_thread_start(host, run_program, host);
}

void tl__sim_host_stop(tl_sim_host *host, const struct fault *fault)
{
    bool cuts_power = fault->kind == TL_SIM_CRASH;
    if (cuts_power || host->state != HOST_OFF)
        host->state = cuts_power ? HOST_OFF : HOST_IDLE;
    end_program(host, cuts_power ? "crash" : "kill");
    if (cuts_power) {
        struct loss_text loss;
        tl__sim_sockets_vanish(host);
        tl__sim_disk_cut_power(&host->disk, dice_of(fault), &loss);
        TELL(host->sim, "%s crashes%s", host->name, loss.text);
    } else {
        TELL(host->sim, "%s is killed", host->name);
    }
    plan_start(host, fault->span);
}

void tl__sim_host_revive(tl_sim_host *host)
{
    bool has_program = host->opts.start && !host->has_finished;
    host->down_until = 0;
    if (host->state == HOST_OFF || (host->state == HOST_IDLE && has_program))
        tl__sim_alarm_set(host->sim, &host->start, host->sim->now, start);
}

void tl__sim_host_free(tl_sim_host *host)
{
    host->state = HOST_OFF;
    end_program(host, "end");
    tl__sim_sockets_vanish(host);
    tl__sim_faults_clear(host);
    tl__sim_alarm_cancel(host->sim, &host->start);
    tl__sim_disk_free(&host->disk);
}

/* Adding a host. */

/* A name may end with the dot of the DNS's root. */
tl_sim_host *tl__sim_host_named(const tl_sim *sim, const char *name)
{
    for (size_t i = 0; i < sim->host_count; i++) {
        size_t length = strlen(sim->hosts[i]->name);
        if (strncasecmp(name, sim->hosts[i]->name, length) == 0 &&
            (!name[length] || strcmp(name + length, ".") == 0))
            return sim->hosts[i];
    }
    return NULL;
}

/* It is one if the library would look it up. */
static bool is_host_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-.";
    size_t length = name ? strspn(name, allowed) : 0;
    if (!length || length > TL_SIM_NAME_LIMIT || name[length] || name[length - 1] == '.' ||
        strcasecmp(name, "localhost") == 0)
        return false;
    char text[TL_SIM_NAME_LIMIT + sizeof ":1"];
    (void)snprintf(text, sizeof text, "%s:1", name);
    return tl_address_parse(text, &(tl_address){0}, NULL) == -ENXIO;
}

static int choose_address(const tl_sim *sim, const char *text, struct in6_addr *out)
{
    struct in_addr ipv4;
    if (!text) {
        uint32_t number = (10U << 24) + (uint32_t)sim->host_count;
        do
            *out = mapped((struct in_addr){htonl(++number)});
        while (tl__sim_host_at(sim, out));
        return 0;
    }
    if (inet_pton(AF_INET, text, &ipv4) == 1)
        *out = mapped(ipv4);
    else if (inet_pton(AF_INET6, text, out) != 1)
        return -EINVAL;
    if (is_loopback(out) || is_wildcard(out) || is_for_many(out))
        return -EINVAL;
    return tl__sim_host_at(sim, out) ? -EEXIST : 0;
}

static int read_opts(const tl_sim *sim, const tl_sim_host_opts *opts, tl_sim_host *host)
{
    const tl_sim_host_opts *own = &host->opts;
    int error = tl_opts_read(&host->opts, sizeof host->opts, opts);
    host->loop_opts = tl_loop_defaults();
    if (error ||
        (own->loop && (error = tl_opts_read(&host->loop_opts, sizeof host->loop_opts, own->loop))))
        return error;
    if (!is_host_name(own->name) || own->flags & ~(uint64_t)TL_SIM_RUN_ONCE ||
        own->without & ~(uint64_t)TL_SIM_ALL_FAULTS || host->loop_opts.backend ||
        host->loop_opts.backend_opts)
        return -EINVAL;
    if (tl__sim_host_named(sim, own->name))
        return -EEXIST;
    memcpy(host->name, own->name, strlen(own->name) + 1);
    return choose_address(sim, own->address, &host->network.address);
}

int tl_sim_host_add(tl_sim *sim, const tl_sim_host_opts *opts, tl_sim_host **out)
{
    if (sim->host_count == TL_SIM_HOST_LIMIT)
        return -ENOSPC;
    tl_sim_host *host = NEW(tl_sim_host);
    int error = read_opts(sim, opts, host);
    if (error) {
        free(host);
        return error;
    }
    host->sim = sim;
    host->index = (uint16_t)sim->host_count;
    host->state = HOST_IDLE;
    host->dice.state = mix(mix(sim->opts.seed, HOST_DICE), host->index);
    host->users_dice.state = mix(mix(sim->opts.seed, USERS_DICE), host->index);
    list_init(&host->threads);
    list_init(&host->drivers);
    list_init(&host->faults.scripted);
    list_init(&host->faults.planned);
    tl__sim_network_open(host);
    tl__sim_disk_open(host, host->opts.disk_size ? host->opts.disk_size : DEFAULT_DISK_SIZE);
    RESERVE(sim->hosts, sim->host_capacity, sim->host_count + 1);
    sim->hosts[sim->host_count++] = host;
    if (host->opts.start)
        tl__sim_alarm_set(sim, &host->start, sim->now, start);
    if (out)
        *out = host;
    return 0;
}

int tl_sim_enter(tl_sim_host *host)
{
    struct scheduler *scheduler = &host->sim->scheduler;
    if (running_host(host->sim) || scheduler->is_scheduling || host->opts.start ||
        host->state == HOST_OFF)
        return -EBUSY;
    scheduler->scenario.host = host;
    return 0;
}
