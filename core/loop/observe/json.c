/* A trace in the JSON of Chrome's Trace Event Format.
 *
 * A track is a thread. Turns, waits, spins and callbacks nest, and are complete events on it.
 * Operations and spans overlap, so each is a pair of asynchronous events, which viewers group by
 * name. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/io/kinds.h"
#include "core/loop/observe/snapshot.h"
#include "core/loop/observe/symbols.h"

struct writer {
    FILE *file;
    struct symbols symbols;
    pid_t pid;
    unsigned track; /* from 1 */
    uint64_t pairs;
    /* From the records just before this one, unless their first has been overwritten. */
    bool has_name;
    size_t name_size;
    char name[TL_TRACE_NAME_LIMIT + 1];
};

/* The size of the character that starts here, or 0 if there is none: see RFC 3629, section 4. */
static size_t utf8_size(const unsigned char *text)
{
    unsigned char lead = text[0];
    if (lead < 0x80)
        return 1;
    size_t size = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    unsigned char lowest = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char highest = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < size; i++, lowest = 0x80, highest = 0xbf)
        if (text[i] < lowest || text[i] > highest)
            return 0;
    return size;
}

static void put_string(FILE *file, const char *text)
{
    (void)fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = utf8_size(at);
        if (!size || *at < ' ' || *at == '"' || *at == '\\')
            (void)fprintf(file, "\\u%04x", size ? *at : 0xfffdU);
        else
            (void)fwrite(at, 1, size, file);
        at += size ? size : 1;
    }
    (void)fputc('"', file);
}

/* In microseconds, and with no float, whose point would be the locale's. */
static void put_time(FILE *file, const char *key, int64_t ns)
{
    (void)fprintf(file, ",\"%s\":%" PRId64 ".%03d", key, ns / TL_USEC, (int)(ns % TL_USEC));
}

/* Leaves the event open for more members. */
static void begin_event(const struct writer *writer, char type, const char *category,
                        const char *name, int64_t time)
{
    (void)fprintf(writer->file,
                  ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%u,\"cat\":\"%s\",\"name\":", type,
                  (int)writer->pid, writer->track, category);
    put_string(writer->file, name);
    put_time(writer->file, "ts", time);
}

/* Viewers do not show which thread an asynchronous event is from, hence "loop". An id is in quotes,
 * since JavaScript's numbers have 53 bits. */
static void end_event(const struct writer *writer, const struct record *record,
                      const char *value_key)
{
    FILE *file = writer->file;
    (void)fprintf(file, ",\"args\":{\"loop\":%u", writer->track);
    if (value_key)
        (void)fprintf(file, ",\"%s\":%" PRId64, record->value < 0 ? "error" : value_key,
                      record->value);
    if (record->sub.bits)
        (void)fprintf(file, ",\"sub\":\"%" PRIx64 "\"", record->sub.bits);
    (void)fputs("}}", file);
}

static int64_t start_of(const struct record *record)
{
    return record->end - (int64_t)record->duration_ns;
}

static void put_slice(const struct writer *writer, const struct record *record,
                      const char *category, const char *name, const char *value_key)
{
    begin_event(writer, 'X', category, name, start_of(record));
    put_time(writer->file, "dur", (int64_t)record->duration_ns);
    end_event(writer, record, value_key);
}

static void put_pair(struct writer *writer, const struct record *record, const char *category,
                     const char *name, const char *value_key)
{
    writer->pairs++;
    begin_event(writer, 'b', category, name, start_of(record));
    (void)fprintf(writer->file, ",\"id2\":{\"local\":\"%" PRIu64 "\"}", writer->pairs);
    end_event(writer, record, value_key);
    begin_event(writer, 'e', category, name, record->end);
    (void)fprintf(writer->file, ",\"id2\":{\"local\":\"%" PRIu64 "\"}}", writer->pairs);
}

static void add_to_name(struct writer *writer, const struct record *record)
{
    size_t size = strnlen(record->text, sizeof record->text);
    assert(writer->name_size + size < sizeof writer->name);
    memcpy(writer->name + writer->name_size, record->text, size);
    writer->name[writer->name_size += size] = '\0';
}

static void put_record(struct writer *writer, const struct record *record)
{
    static const char *const callbacks[] = {
        [TL_CALLBACK_EVENT] = "event", [TL_CALLBACK_COMPLETION] = "completion",
        [TL_CALLBACK_TIMER] = "timer", [TL_CALLBACK_TASK] = "task",
        [TL_CALLBACK_HOOK] = "hook",   [TL_CALLBACK_DROP] = "drop",
    };
    uint8_t detail = record->detail;
    switch ((enum record_type)record->type) {
    case RECORD_TURN:
        put_slice(writer, record, "loop", detail ? "slow turn" : "turn", "callbacks");
        break;
    case RECORD_WAIT:
        put_slice(writer, record, "loop", detail ? "wait" : "check", "events");
        break;
    case RECORD_SPIN:
        put_slice(writer, record, "loop", detail ? "spin" : "spin in vain", "rounds");
        break;
    case RECORD_CALLBACK:
        put_slice(writer, record, detail <= TL_CALLBACK_DROP ? callbacks[detail] : "callback",
                  tl__symbols_name(&writer->symbols, (uintptr_t)record->value), NULL);
        break;
    case RECORD_OPERATION:
        put_pair(writer, record, "operation",
                 writer->has_name ? writer->name : tl__kinds[detail].name, "bytes");
        break;
    case RECORD_SPAN:
        if (writer->has_name)
            put_pair(writer, record, "span", writer->name, NULL);
        break;
    case RECORD_NAME:
    case RECORD_NAME_GOES_ON:
        writer->has_name |= record->type == RECORD_NAME;
        add_to_name(writer, record);
        return;
    }
    writer->has_name = false;
    writer->name_size = 0;
}

static void put_track(struct writer *writer, const struct snapshot *track)
{
    char number[32];
    (void)snprintf(number, sizeof number, "loop %u", ++writer->track);
    begin_event(writer, 'M', "loop", "thread_name", 0);
    (void)fputs(",\"args\":{\"name\":", writer->file);
    put_string(writer->file, *track->name ? track->name : number);
    (void)fputs("}}", writer->file);
    writer->has_name = false;
    writer->name_size = 0;
    for (size_t i = 0; i < track->count && !ferror(writer->file); i++)
        put_record(writer, &track->records[i]);
}

static int name_functions(struct symbols *symbols, const struct snapshot *snapshot)
{
    for (const struct snapshot *track = snapshot; track; track = track->next)
        for (const struct record *record = track->records; record < track->records + track->count;
             record++)
            if (record->type == RECORD_CALLBACK &&
                tl__symbols_want(symbols, (uintptr_t)record->value))
                return -ENOMEM;
    tl__symbols_resolve(symbols);
    return 0;
}

static int put_all(struct writer *writer, const struct snapshot *snapshot)
{
    errno = 0;
    (void)fprintf(writer->file,
                  "{\"traceEvents\":[\n"
                  "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":",
                  (int)writer->pid);
    put_string(writer->file, program_invocation_short_name);
    (void)fputs("}}", writer->file);
    for (const struct snapshot *track = snapshot; track; track = track->next)
        put_track(writer, track);
    (void)fputs("\n],\"displayTimeUnit\":\"ns\"}\n", writer->file);
    if (fflush(writer->file) || ferror(writer->file))
        return errno ? -errno : -EIO;
    return 0;
}

int tl__snapshot_write(const struct snapshot *snapshot, FILE *file)
{
    struct writer writer = {.file = file, .pid = getpid()};
    int error = name_functions(&writer.symbols, snapshot);
    if (!error)
        error = put_all(&writer, snapshot);
    free(writer.symbols.all);
    return error;
}
