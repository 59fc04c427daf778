#include "bench/harness/headlines.h"

const headline headlines[] = {
    {"Dispatch one ready fd of 1,000, level-triggered", "dispatch/one-of-1000", "libuv", ""},
    {"Post a task from another thread, in a long burst", "post/throughput", "libuv", ""},
    {"TCP round trip, when both servers sleep", "latency/p50", "libuv", ""},
    {"TCP round trip, when both servers spin", "latency/p50", "libuv-spin", "-spin"},
    {"Server CPU per TCP echo, over 256 connections", "tcp/echo-256", "libuv", ""},
    {"Memory of an idle TCP connection", "tcp/idle-bytes", "libuv", ""},
    {"Server CPU per TLS echo, over 256 connections", "tls/echo-256", "libevent", ""},
    {"CPU per UDP datagram in bursts; libuv has GSO, but no GRO", "udp/bulk", "libuv-gso", ""},
    {"Direct 4 KiB reads, 32 at a time; libuv has 8 workers", "files/randread-qd32", "libuv-8", ""},
    {"Cached 4 KiB reads, one at a time", "files/cached-read", "libuv", ""},
    {"Durable 4 KiB write, in one system call", "files/commit", "libuv-dsync", ""},
    {0},
};

label headline_row(const headline *of, const char *backend)
{
    return labelled("%s/%s%s", of->column, backend, of->suffix);
}
