#include "tools/examples/common/example.h"
#include "tools/examples/echo/echo.h"
#include "tools/examples/echo/udp.h"

int main(int argc, char **argv)
{
    example server = {
        .summary = "Sends back whatever it receives over TCP, or over UDP.",
        .port = 7007,
        .options = {{.name = "udp", .help = "serve UDP in place of TCP", .flag = &server.udp}},
    };
    example_parse(&server, argc, argv);
    example_start(&server);
    if (server.udp)
        echo_over_udp(&server);
    else
        example_check(echo_listen(server.ctx, example_listen(&server)),
                      "cannot watch the listener");
    example_announce(&server);
    example_run(&server);
    return 0;
}
