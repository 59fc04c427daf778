/* An HTTP server for tests, on loopback. It answers GET /N with the first N bytes of the alphabet,
 * over and over, and closes; GET /N/cut stops a byte short. */
#ifndef TOOLS_EXAMPLES_CURL_TESTS_HTTP_H
#define TOOLS_EXAMPLES_CURL_TESTS_HTTP_H

/* Starts it in a process that dies with the test, and returns its address as "127.0.0.1:PORT". It
 * answers only once `together` requests wait, last come first served. Also tells libcurl, here and
 * in children, to use no proxy that the environment names. */
const char *start_http_server(int together);

#endif
