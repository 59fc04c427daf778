/* Text is an address or has a reason why not, white space around it makes no difference, and an
 * address's name reads back as that address. */
#include <errno.h>
#include <string.h>

#include <thinloop/address.h>

#include "tests/fuzz/fuzz.h"

static bool same(const tl_address *a, const tl_address *b)
{
    return a->size == b->size && memcmp(&a->as, &b->as, a->size) == 0;
}

static void check_round_trip(const tl_address *address)
{
    PROMISE(address->size <= sizeof address->as);
    tl_address_text name;
    tl_address again;
    PROMISE(tl_address_parse(tl_address_name(address, &name), &again, NULL) == 0);
    PROMISE(same(address, &again));
}

static void check_padded(const char *text, int error, const tl_address *address)
{
    char *padded = NULL;
    PROMISE(asprintf(&padded, " \t%s\r\n", text) > 0);
    tl_address again;
    int padded_error = tl_address_parse(padded, &again, NULL);
    PROMISE(padded_error == (strlen(padded) > TL_ADDRESS_LIMIT ? -EINVAL : error));
    PROMISE(padded_error < 0 || same(address, &again));
    free(padded);
}

void fuzz_address(span input)
{
    char *text = strndup(input.data, input.size);
    tl_address address;
    const char *why = NULL;
    int error = tl_address_parse(text, &address, &why);
    if (error == 0)
        check_round_trip(&address);
    else
        PROMISE((error == -EINVAL || error == -ENXIO) && why && *why);
    check_padded(text, error, &address);
    free(text);
}
