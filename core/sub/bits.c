/* Names for interest and event bits. */
#include <stdio.h>
#include <string.h>

#include <thinloop/sub.h>

static const struct {
    uint32_t bit;
    const char *name;
} names[] = {
    {TL_READ, "READ"},           {TL_WRITE, "WRITE"},
    {TL_PRIORITY, "PRIORITY"},   {TL_READ_CLOSED, "READ_CLOSED"},
    {TL_ERROR, "ERROR"},         {TL_HANGUP, "HANGUP"},
    {TL_EDGE, "EDGE"},           {TL_ONESHOT, "ONESHOT"},
    {TL_EXCLUSIVE, "EXCLUSIVE"},
};

const char *tl_bits_name(uint32_t bits, tl_bits_text *out)
{
    char *end = stpcpy(out->text, bits ? "" : "NONE");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (!(bits & names[i].bit))
            continue;
        bits &= ~names[i].bit;
        end = stpcpy(stpcpy(end, names[i].name), bits ? "|" : "");
    }
    if (bits)
        (void)snprintf(end, sizeof "0xffffffff", "%#x", bits);
    return out->text;
}
