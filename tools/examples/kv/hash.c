#include "tools/examples/kv/hash.h"

#include <endian.h>
#include <string.h>

typedef struct {
    uint64_t v0, v1, v2, v3;
} sip_state;

static uint64_t rotate(uint64_t word, unsigned bits)
{
    return word << bits | word >> (64 - bits);
}

static void sip_round(sip_state *s)
{
    s->v0 += s->v1;
    s->v2 += s->v3;
    s->v1 = rotate(s->v1, 13) ^ s->v0;
    s->v3 = rotate(s->v3, 16) ^ s->v2;
    s->v0 = rotate(s->v0, 32) + s->v3;
    s->v2 += s->v1;
    s->v1 = rotate(s->v1, 17) ^ s->v2;
    s->v3 = rotate(s->v3, 21) ^ s->v0;
    s->v2 = rotate(s->v2, 32);
}

static void sip_absorb(sip_state *s, uint64_t word)
{
    s->v3 ^= word;
    sip_round(s);
    s->v0 ^= word;
}

/* Up to eight bytes, little-endian. */
static uint64_t load_word(span input)
{
    uint64_t word = 0;
    if (input.size > 0)
        memcpy(&word, input.data, input.size);
    return le64toh(word);
}

uint64_t siphash(hash_seed seed, span input)
{
    sip_state s = {seed.words[0] ^ 0x736f6d6570736575, seed.words[1] ^ 0x646f72616e646f6d,
                   seed.words[0] ^ 0x6c7967656e657261, seed.words[1] ^ 0x7465646279746573};
    span rest = input;
    for (; rest.size >= 8; rest = span_from(rest, 8))
        sip_absorb(&s, load_word((span){rest.data, 8}));
    sip_absorb(&s, load_word(rest) | (uint64_t)input.size << 56);

    s.v2 ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(&s);
    return s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
}

static void fill_crc_table(uint32_t table[256])
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
        table[byte] = crc;
    }
}

uint32_t crc32c(span input)
{
    static uint32_t table[256];
    if (table[1] == 0)
        fill_crc_table(table);

    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < input.size; i++)
        crc = crc >> 8 ^ table[(crc ^ (uint8_t)input.data[i]) & 0xff];
    return ~crc;
}
