#include "tests/tls/pki.h"

#include <stdio.h>
#include <stdlib.h>

#define LOCAL_NAMES "DNS:localhost,IP:127.0.0.1,IP:::1"

enum {
    KEPT_TEXTS = 8
};

test_pki pki;
int tls_version = TLS1_3_VERSION;

static tl_tls *made[32];
static int made_count;

static certificate authority(const char *subject, const certificate *issuer)
{
    return make_certificate(
        (certificate_plan){.subject = subject, .issuer = issuer, .is_authority = true});
}

static certificate leaf(const char *subject, const char *names, const certificate *issuer, int days)
{
    return make_certificate((certificate_plan){
        .subject = subject, .names = names, .issuer = issuer, .days_from_now = days});
}

static void release_all(void)
{
    while (made_count)
        tl_tls_release(made[--made_count]);
}

/* The machine's own settings for OpenSSL are kept out. */
__attribute__((constructor)) static void make_pki(void)
{
    EXPECT(OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL));
    pki.root = authority("root", NULL);
    pki.other_root = authority("other root", NULL);
    pki.intermediate = authority("intermediate", &pki.root);
    pki.localhost = leaf("first", LOCAL_NAMES, &pki.root, 0);
    pki.renewed = leaf("renewed", LOCAL_NAMES, &pki.root, 0);
    pki.expired = leaf("expired", LOCAL_NAMES, &pki.root, -10);
    pki.future = leaf("future", LOCAL_NAMES, &pki.root, 10);
    pki.self_signed = leaf("self-signed", LOCAL_NAMES, NULL, 0);
    pki.stranger = leaf("stranger", LOCAL_NAMES, &pki.other_root, 0);
    pki.indirect = leaf("indirect", LOCAL_NAMES, &pki.intermediate, 0);
    pki.wildcard = leaf("wildcard", "DNS:*.example.test", &pki.root, 0);
    pki.www = leaf("www", "DNS:www.example.test", &pki.root, 0);
    pki.alice = leaf("alice", NULL, &pki.root, 0);
    pki.bob = leaf("bob", NULL, &pki.root, 0);
    /* OpenSSL sets much up on first use, which each test's process would otherwise repeat. */
    usual_server();
    release_all();
    EXPECT(atexit(release_all) == 0);
}

int choose_version(int index)
{
    tls_version = index % 2 ? TLS1_3_VERSION : TLS1_2_VERSION;
    return index / 2;
}

int limit_version(void *arg UNUSED, SSL_CTX *context)
{
    EXPECT(SSL_CTX_set_max_proto_version(context, tls_version));
    return 0;
}

tl_pem text_pem(const char *text)
{
    return tl_pem_memory(text, strlen(text));
}

void set_identity(tl_tls_opts *opts, const certificate *identity)
{
    opts->certificate = text_pem(identity->pem);
    opts->key = text_pem(identity->key_pem);
}

tl_tls_opts server_opts(const certificate *identity)
{
    tl_tls_opts opts = tl_tls_server_make(NULL, NULL);
    set_identity(&opts, identity);
    opts.on_context = limit_version;
    return opts;
}

tl_tls_opts strict_server_opts(const certificate *identity)
{
    tl_tls_opts opts = server_opts(identity);
    opts.roots = text_pem(pki.root.pem);
    return opts;
}

tl_tls_opts client_opts(const char *name)
{
    tl_tls_opts opts = tl_tls_client_make(NULL);
    opts.roots = text_pem(pki.root.pem);
    opts.name = name;
    opts.on_context = limit_version;
    return opts;
}

tl_tls *new_tls(tl_tls_opts opts)
{
    tl_tls_message why;
    EXPECT(made_count < COUNT_OF(made));
    if (tl_tls_new(&opts, &made[made_count], &why))
        fail_at(__FILE__, __LINE__, "tl_tls_new", why.text);
    return made[made_count++];
}

tl_tls *usual_server(void)
{
    return new_tls(server_opts(&pki.localhost));
}

tl_tls *usual_client(void)
{
    return new_tls(client_opts("localhost"));
}

const char *expect_refusal(tl_tls_opts opts, int error, const char *words)
{
    static tl_tls_message why;
    tl_tls *tls = NULL;
    why.text[0] = '\0';
    int result = tl_tls_new(&opts, &tls, &why);
    EXPECT_WORDS(why.text, words);
    ck_assert_int_eq(result, error);
    ck_assert_int_eq(tl_tls_new(&opts, &tls, NULL), error);
    EXPECT(!tls && !ERR_peek_error());
    return why.text;
}

const char *save(const char *name, const void *bytes, size_t size)
{
    static test_folder folder;
    if (!folder.path[0])
        folder = make_folder();
    const char *path = JOINED(folder.path, "/", name);
    if (bytes) {
        FILE *file = fopen(path, "we");
        EXPECT(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    }
    return path;
}

const char *save_text(const char *name, const char *text)
{
    return save(name, text, strlen(text));
}

const char *joined(const char *const *texts)
{
    static char kept[KEPT_TEXTS][16384];
    static int next;
    char *whole = kept[next++ % KEPT_TEXTS];
    for (char *end = whole; *texts; end = stpcpy(end, *texts++))
        EXPECT(end - whole + strlen(*texts) < sizeof kept[0]);
    return whole;
}
