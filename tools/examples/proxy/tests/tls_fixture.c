#include "tools/examples/proxy/tests/tls_fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/fds.h"
#include "tests/support/folder.h"
#include "tests/tls/certificates.h"

#define OUR_NAMES "DNS:localhost,IP:127.0.0.1"

static int log_fd;
static off_t log_checked;

static void put_with_key(const char *name, const certificate *made)
{
    char text[4096];
    (void)snprintf(text, sizeof text, "%s%s", made->key_pem, made->pem);
    put_file(AT_FDCWD, name, text);
}

static void issue(const char *name, const certificate *issuer, const char *names, int days)
{
    certificate made = make_certificate((certificate_plan){
        .subject = name, .names = names, .issuer = issuer, .days_from_now = days});
    put_with_key(name, &made);
    if (strcmp(name, "both.pem") == 0) {
        put_file(AT_FDCWD, "cert.pem", made.pem);
        put_file(AT_FDCWD, "key.pem", made.key_pem);
    }
    free_certificate(&made);
}

void enter_folder_of_certificates(void)
{
    char workspace[PATH_MAX];
    char tools[PATH_MAX + sizeof "/tools"];
    EXPECT(getcwd(workspace, sizeof workspace));
    (void)sprintf(tools, "%s/tools", workspace);
    SYS(fchdir(make_folder().fd));
    SYS(symlink(tools, "tools"));
    log_fd = close_at_end(SYS(open("log", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)));

    certificate ours = make_certificate((certificate_plan){.subject = "Us", .is_authority = true});
    certificate other =
        make_certificate((certificate_plan){.subject = "Others", .is_authority = true});
    put_file(AT_FDCWD, "ca.pem", ours.pem);
    issue("both.pem", &ours, OUR_NAMES, 0);
    issue("elsewhere.pem", &ours, "DNS:elsewhere.test", 0);
    issue("expired.pem", &ours, OUR_NAMES, -5);
    issue("stranger.pem", &other, OUR_NAMES, 0);
    free_certificate(&other);
    free_certificate(&ours);
}

const char *host_and_port(const char *host, struct sockaddr_in address)
{
    static char text[64];
    (void)snprintf(text, sizeof text, "%s:%d", host, ntohs(address.sin_port));
    return text;
}

/* A child's standard error is the test's, which is the log for that moment. */
child start_proxy(int run, const char *to, const char *const *options)
{
    const char *backend = child_backend(run % CHILD_BACKENDS);
    const char *args[16] = {PROXY, "--to", to, "--threads", run < CHILD_BACKENDS ? "0" : "2"};
    for (int i = 0; options[i]; i++)
        args[5 + i] = options[i];
    int own = make_dup(STDERR_FILENO);
    SYS(dup2(log_fd, STDERR_FILENO));
    child proxy = child_start(backend, args);
    SYS(dup2(own, STDERR_FILENO));
    return proxy;
}

static char *unchecked_log(void)
{
    static char text[2048];
    text[SYS(pread(log_fd, text, sizeof text - 1, log_checked))] = '\0';
    return text;
}

void expect_logged(const char *text, const char *more)
{
    char *line;
    WAIT_UNTIL(strchr(line = unchecked_log(), '\n'));
    *strchr(line, '\n') = '\0';
    log_checked += (off_t)strlen(line) + 1;
    ck_assert_msg(strstr(line, text) && strstr(line, more), "expected \"%s\" and \"%s\" in: %s",
                  text, more, line);
}

void stop_proxy(const child *proxy)
{
    int status = child_kill(proxy, SIGTERM);
    ck_assert_msg(status == 0 && !*unchecked_log(), "wait status %d, and in the log: %s", status,
                  unchecked_log());
}
