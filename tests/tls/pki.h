/* The certificates that all tests share, which are made once, and tl_tls objects that use them. */
#ifndef TESTS_TLS_PKI_H
#define TESTS_TLS_PKI_H

#include <string.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <thinloop/tls.h>

#include "tests/support/folder.h"
#include "tests/support/test.h"
#include "tests/tls/certificates.h"

/* Unless it says otherwise, `root` has issued each, for localhost, 127.0.0.1 and ::1. */
typedef struct {
    certificate root, other_root, intermediate; /* authorities */
    certificate localhost, renewed, expired, future, self_signed;
    certificate stranger;   /* from other_root */
    certificate indirect;   /* from the intermediate */
    certificate wildcard;   /* for *.example.test */
    certificate www;        /* for www.example.test */
    certificate alice, bob; /* for clients */
} test_pki;

extern test_pki pki;

/* The latest version that the options below, and peers, speak. It is TLS 1.3 at first. */
extern int tls_version;

/* Chooses TLS 1.2 or 1.3 by the lowest bit of a test's `_i`, and returns the other bits. */
int choose_version(int index);

/* The on_context of the options below. */
int limit_version(void *arg, SSL_CTX *context);

tl_pem text_pem(const char *text);
void set_identity(tl_tls_opts *opts, const certificate *identity);

/* Options for a server; for one that requires a certificate from pki.root; and for a client that
 * trusts pki.root and expects `name`, which may be NULL. */
tl_tls_opts server_opts(const certificate *identity);
tl_tls_opts strict_server_opts(const certificate *identity);
tl_tls_opts client_opts(const char *name);

/* It is released when the test's process ends. */
tl_tls *new_tls(tl_tls_opts opts);

/* A server with pki.localhost, and a client that expects that name. */
tl_tls *usual_server(void);
tl_tls *usual_client(void);

/* Fails unless tl_tls_new gives this error, and `words` in its message, which is returned. */
const char *expect_refusal(tl_tls_opts opts, int error, const char *words);

/* The path of a new file, or with NULL of none. It lasts for the next few calls. */
const char *save(const char *name, const void *bytes, size_t size);
const char *save_text(const char *name, const char *text);

/* Several texts as one, which lasts for the next few calls. */
#define JOINED(...) joined((const char *[]){__VA_ARGS__, NULL})
const char *joined(const char *const *texts);

#define EXPECT_WORDS(text, words)                                                                  \
    ck_assert_msg(strstr(text, words), "\"%s\" does not say \"%s\"", text, words)

#endif
