#include "tools/examples/common/example.h"
#include "tools/examples/echo/echo.h"

int main(int argc, char **argv)
{
    example server = {.summary = "Sends back whatever it receives over TCP.", .port = 7007};
    example_parse(&server, argc, argv);
    example_start(&server);
    example_check(echo_listen(server.ctx, example_listen(&server)), "cannot watch the listener");
    example_announce(&server);
    example_run(&server);
    return 0;
}
