/* Prints the backends that were linked in. */
#include <stdio.h>
#include <thinloop/loop.h>

int main(void)
{
    for (size_t i = 0; tl_backend_at(i); i++)
        puts(tl_backend_name(tl_backend_at(i)));
    return 0;
}
