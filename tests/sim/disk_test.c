/* What a disk keeps through a power cut, and its faults. */
#include <fcntl.h>
#include <stdalign.h>

#include "tests/sim/scene.h"
#include "tools/examples/common/blocking.h"

enum {
    SECTOR = 512,
    SIZE = 16 * SECTOR,
    SEEDS = 200,
};

static tl_sim_host *host;
static blocker io;
static alignas(SECTOR) char fresh[SIZE + 1];
static char old[SIZE], found[2 * SIZE];

typedef void script_fn(void);
static script_fn *script;

static int run_script(tl_loop *loop UNUSED, void *arg UNUSED)
{
    MUST(blocker_open(&io, NULL));
    script();
    script = NULL;
    return 0;
}

/* On a disk that has the file "old". */
static void play(uint64_t seed, script_fn *steps)
{
    memset(old, 'o', SIZE);
    memset(fresh, 'n', SIZE);
    open_world(seed);
    script = steps;
    host = add_host("a", run_script, NULL);
    MUST(tl_sim_file_put(host, "old", old, SIZE));
    pass(10 * TL_SEC);
    EXPECT(!script);
}

static void play_and_crash(uint64_t seed, script_fn *steps)
{
    play(seed, steps);
    MUST(tl_sim_inject(host, TL_SIM_CRASH, NULL, TL_FOREVER));
}

static int64_t get(const char *path)
{
    return tl_sim_file_get(host, path, TL_SIM_CACHED, found, sizeof found);
}

static bool has(const char *path, const char *bytes)
{
    return get(path) == SIZE && memcmp(found, bytes, SIZE) == 0;
}

static tl_sub open_file(const char *path, int flags)
{
    MUST(BLOCK_WITH(&io, tl_open, io.sub, AT_FDCWD, path, flags, 0600, NULL));
    return io.result.sub;
}

static tl_sub write_file(const char *path)
{
    tl_sub file = open_file(path, O_RDWR | O_CREAT);
    MUST(BLOCK_WITH(&io, tl_pwrite, file, fresh, SIZE, 0));
    return file;
}

static void inject(tl_sim_fault fault, int64_t span_ns)
{
    MUST(tl_sim_inject(host, fault, NULL, span_ns));
}

static void overwrite(void)
{
    write_file("old");
}

TEST(each_unsynced_sector_is_kept_dropped_or_torn_and_each_byte_is_old_or_new)
{
    int kept = 0, dropped = 0, torn = 0, gaps = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        play_and_crash(seed, overwrite);
        EXPECT(get("old") == SIZE && strspn(found, "on") == SIZE);
        int dropped_before = dropped, torn_before = torn;
        for (const char *at = found; at < found + SIZE; at += SECTOR) {
            bool is_new = !memcmp(at, fresh, SECTOR), is_old = !memcmp(at, old, SECTOR);
            *(is_new ? &kept : is_old ? &dropped : &torn) += 1;
            gaps += is_new && dropped > dropped_before;
        }
        char loss[64];
        (void)sprintf(loss, "a crashes, and loses %d unsynced sector", dropped - dropped_before);
        EXPECT(!strstr(story(), loss) == (dropped == dropped_before));
        EXPECT(!strstr(story(), "tears") == (torn == torn_before));
    }
    EXPECT(kept > SEEDS && dropped > SEEDS && torn > SEEDS && gaps > SEEDS);
}

TEST(a_kill_keeps_the_page_cache)
{
    play(1, overwrite);
    inject(TL_SIM_KILL, TL_FOREVER);
    EXPECT(has("old", fresh));
    ck_assert_int_eq(tl_sim_file_get(host, "old", TL_SIM_DURABLE, found, SIZE), SIZE);
    ck_assert_mem_eq(found, old, SIZE);
}

static void create_and_sync(void)
{
    MUST(BLOCK(&io, tl_fsync, write_file("new")));
}

static void rename_over(void)
{
    create_and_sync();
    MUST(BLOCK_WITH(&io, tl_rename, io.sub, AT_FDCWD, "new", AT_FDCWD, "old", 0));
}

static void unlink_old(void)
{
    MUST(BLOCK_WITH(&io, tl_unlink, io.sub, AT_FDCWD, "old", 0));
}

static script_fn *const namings[] = {create_and_sync, rename_over, unlink_old};
static int naming;

static void name_and_sync_directory(void)
{
    namings[naming]();
    MUST(BLOCK(&io, tl_fsync, open_file("/", O_DIRECTORY)));
}

static bool has_lasted(void)
{
    return naming == 2 ? get("old") == -ENOENT : has(naming ? "old" : "new", fresh);
}

TEST_EACH(a_name_lasts_for_certain_only_after_its_directorys_sync, COUNT_OF(namings))
{
    naming = _i;
    int lasted = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        play_and_crash(seed, name_and_sync_directory);
        EXPECT(has_lasted());
        play_and_crash(seed, namings[naming]);
        EXPECT(has_lasted() || has("old", old));
        lasted += has_lasted();
    }
    EXPECT(lasted > SEEDS / 10 && lasted < SEEDS * 9 / 10);
}

static void replace(void)
{
    MUST(BLOCK_WITH(&io, tl_replace_file, io.sub, AT_FDCWD, "old", fresh, SIZE, 0600));
    tl_sim_note("replaced");
}

static uint64_t last_digest;
static int steps_left;

static bool has_taken_its_steps(void *arg UNUSED)
{
    steps_left -= tl_sim_digest(sim) != last_digest;
    last_digest = tl_sim_digest(sim);
    return steps_left < 0 || !script;
}

TEST(a_replace_is_atomic_whenever_the_power_is_cut)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        memset(old, 'o', SIZE);
        memset(fresh, 'n', SIZE);
        open_world(seed);
        script = replace;
        host = add_host("a", run_script, NULL);
        MUST(tl_sim_file_put(host, "old", old, SIZE));
        steps_left = (int)(seed % 25);
        MUST(tl_sim_run_until(sim, has_taken_its_steps, NULL, TL_SEC));
        inject(TL_SIM_CRASH, TL_FOREVER);
        EXPECT(has("old", fresh) || (script && has("old", old)));
    }
}

static void retry_a_sync(void)
{
    tl_sub file = write_file("old");
    inject(TL_SIM_FAILED_SYNC, 0);
    ck_assert_int_eq(BLOCK(&io, tl_fdatasync, file), -EIO);
    MUST(BLOCK(&io, tl_fdatasync, file));
}

TEST(a_failed_sync_tells_one_caller_and_drops_its_pages)
{
    int looked_well = 0;
    for (uint64_t seed = 0; seed < 20; seed++) {
        play(seed, retry_a_sync);
        looked_well += has("old", fresh);
        inject(TL_SIM_CRASH, TL_FOREVER);
        EXPECT(has("old", old));
    }
    EXPECT(looked_well > 0);
}

static void meet_errors(void)
{
    tl_sub file = open_file("old", O_RDWR);
    inject(TL_SIM_IO_ERROR, 0);
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pread, file, found, SIZE, 0), -EIO);
    inject(TL_SIM_IO_ERROR, 0);
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pwrite, file, fresh, SIZE, 0), -EIO);

    inject(TL_SIM_FULL_DISK, TL_SEC);
    MUST(BLOCK_WITH(&io, tl_pwrite, file, fresh, SIZE, 0));
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pwrite, file, fresh, 1, SIZE), -ENOSPC);
    inject(TL_SIM_SLOW_DISK, 2 * TL_SEC);
    MUST(BLOCK_WITH(&io, tl_pwrite, file, fresh, 1, SIZE));
    EXPECT(tl_sim_elapsed(sim) > 2 * TL_SEC);

    tl_sub direct = open_file("old", O_RDWR | O_DIRECT);
    MUST(BLOCK_WITH(&io, tl_pwrite, direct, fresh, SECTOR, SECTOR));
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pwrite, direct, fresh + 1, SECTOR, 0), -EINVAL);
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pwrite, direct, fresh, SECTOR - 1, 0), -EINVAL);
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pread, direct, fresh, SECTOR, 1), -EINVAL);
}

TEST(a_disk_can_fail_be_full_and_be_slow_and_it_checks_alignment)
{
    play(1, meet_errors);
    EXPECT_STORY("a gets EIO as it reads old");
}

static void preallocate(void)
{
    tl_sub file = open_file("old", O_RDWR);
    MUST(BLOCK_WITH(&io, tl_fallocate, file, FALLOC_FL_KEEP_SIZE, SIZE, SIZE));
    MUST(BLOCK(&io, tl_fsync, file));
}

static void append_to_full_disk(void)
{
    inject(TL_SIM_FULL_DISK, TL_FOREVER);
    MUST(BLOCK_WITH(&io, tl_pwrite, open_file("old", O_RDWR), fresh, SIZE, SIZE));
}

TEST(space_that_has_been_allocated_outlasts_a_power_cut)
{
    play_and_crash(1, preallocate);
    script = append_to_full_disk;
    tl_sim_heal(host);
    pass(TL_SEC);
    EXPECT(!script && get("old") == 2 * (int64_t)SIZE);
}

static void fill_up(void)
{
    ck_assert_int_eq(BLOCK_WITH(&io, tl_pwrite, write_file("d/new"), fresh, SIZE, SIZE), -ENOSPC);
    ck_assert_uint_eq(io.result.bytes, SIZE / 2);
}

TEST(a_disk_has_the_size_that_it_is_given)
{
    open_world(1);
    script = fill_up;
    tl_sim_host_opts opts = tl_sim_host_make("a", run_script, NULL);
    opts.disk_size = SIZE + SIZE / 2;
    MUST(tl_sim_host_add(sim, &opts, &host));
    ck_assert_int_eq(tl_sim_file_put(host, "d/new", found, sizeof found), -ENOSPC);
    pass(TL_SEC);
    EXPECT(!script);
}
