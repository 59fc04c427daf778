/* Loading certificates and keys. OpenSSL decodes them, and this says what was wrong with which. */
#include <string.h>

#include <openssl/pem.h>
#include <openssl/provider.h>

#include "core/tls/source.h"

enum {
    LONGEST_LIST_OF_NAMES = 30 * 1024 /* some clients take no message above 32 KiB */
};

static BIO *reader_of(const tl__source *self)
{
    return BIO_new_mem_buf(self->text, (int)self->size);
}

static int refuse_missing(const tl__source *self, const char *what, tl_tls_message *why)
{
    if (memchr(self->text, '\0', self->size))
        return tl__tls_refuse(why, -EBADMSG,
                              "The %s is not PEM text. It may be DER, PKCS #12 or UTF-16.",
                              self->label);
    return tl__tls_refuse(why, -EBADMSG, "The %s has no %s in PEM form.", self->label, what);
}

typedef struct {
    const char *text;
    bool was_needed;
} password;

/* Without one of these, OpenSSL would ask on the terminal. */
static int give_password(char *out, int room, int is_for_writing, void *arg)
{
    (void)is_for_writing;
    password *self = arg;
    self->was_needed = true;
    size_t size = self->text ? strlen(self->text) : 0;
    if (!self->text || size > (size_t)room)
        return -1;
    memcpy(out, self->text, size);
    return (int)size;
}

/* Gives all of its certificates, of which there must be some. */
static int read_certificates(const tl__source *self, STACK_OF(X509) * *out, tl_tls_message *why)
{
    BIO *reader = reader_of(self);
    int error = reader && (*out = sk_X509_new_null()) ? 0 : -ENOMEM;
    ERR_clear_error();
    for (X509 *next;
         !error && (next = PEM_read_bio_X509_AUX(reader, NULL, give_password, &(password){0}));)
        if (!sk_X509_push(*out, next)) {
            X509_free(next);
            error = -ENOMEM;
        }
    BIO_free(reader);
    if (error)
        return tl__tls_out_of_memory(why);
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return tl__tls_refuse(
            why, -EBADMSG, "The %s is damaged in a block after %d good certificate%s: %s.",
            self->label, sk_X509_num(*out), sk_X509_num(*out) == 1 ? "" : "s", tl__tls_cause());
    return sk_X509_num(*out) ? 0 : refuse_missing(self, "certificate", why);
}

/* Each key has two markers. */
static size_t count_key_markers(const tl__source *self)
{
    static const char marker[] = "PRIVATE KEY-----";
    size_t count = 0;
    for (const char *at = self->text, *end = at + self->size;
         (at = memmem(at, (size_t)(end - at), marker, sizeof marker - 1)); at++)
        count++;
    return count;
}

/* For a key in the traditional form, OpenSSL leaves no error that says so. */
static bool lacks_cipher(const tl__source *self)
{
    static const char des[] = "DEK-Info: DES-CBC,";
    if (memmem(self->text, self->size, des, sizeof des - 1))
        return !OSSL_PROVIDER_available(NULL, "legacy");
    for (unsigned long error; (error = ERR_get_error());)
        if (ERR_GET_LIB(error) == ERR_LIB_EVP && ERR_GET_REASON(error) == ERR_R_UNSUPPORTED)
            return true;
    return false;
}

static int read_key(const tl__source *self, const char *text, EVP_PKEY **out, tl_tls_message *why)
{
    password given = {.text = text};
    BIO *reader = reader_of(self);
    if (!reader)
        return tl__tls_out_of_memory(why);
    ERR_clear_error();
    *out = PEM_read_bio_PrivateKey(reader, NULL, give_password, &given);
    BIO_free(reader);
    if (*out)
        return 0;
    if (given.was_needed && !text)
        return tl__tls_refuse(why, -ENOKEY,
                              "The key in the %s is encrypted, and no password was given.",
                              self->label);
    if (given.was_needed && lacks_cipher(self))
        return tl__tls_refuse(why, -EBADMSG,
                              "The key in the %s is encrypted with a cipher that OpenSSL no longer "
                              "offers, such as DES or RC2.",
                              self->label);
    if (given.was_needed)
        return tl__tls_refuse(why, -EKEYREJECTED,
                              "The password does not decrypt the key in the %s.", self->label);
    if (!count_key_markers(self))
        return refuse_missing(self, "private key", why);
    return tl__tls_refuse(why, -EBADMSG,
                          "The key in the %s is damaged, or in a form that OpenSSL does not read.",
                          self->label);
}

/* Ours is the one that fits the key, wherever it stands in the chain. */
static X509 *take_leaf(STACK_OF(X509) * chain, const EVP_PKEY *key)
{
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (X509_check_private_key(sk_X509_value(chain, i), key))
            return sk_X509_delete(chain, i);
    return NULL;
}

static int use_identity(SSL_CTX *context, const tl__source *certificates, const tl__source *keys,
                        const char *key_password, tl_tls_message *why)
{
    STACK_OF(X509) *chain = NULL;
    EVP_PKEY *key = NULL;
    X509 *leaf = NULL;
    int error = read_certificates(certificates, &chain, why);
    if (!error && !(error = read_key(keys, key_password, &key, why)) &&
        !(leaf = take_leaf(chain, key)))
        error = tl__tls_refuse(why, -EKEYREJECTED, "The %s in the %s does not match the %s.",
                               count_key_markers(keys) > 2 ? "first of several keys" : "key",
                               keys->label, certificates->label);
    ERR_clear_error();
    if (!error && !SSL_CTX_use_cert_and_key(context, leaf, key, chain, 1))
        error = tl__tls_refuse(why, -EKEYREJECTED, "The %s cannot be used: %s.",
                               certificates->label, tl__tls_cause());
    X509_free(leaf);
    EVP_PKEY_free(key);
    sk_X509_pop_free(chain, X509_free);
    return error;
}

static bool has_own_key(const tl_tls_opts *opts)
{
    const char *path = opts->key.path, *other = opts->certificate.path;
    return is_present(&opts->key) && !(path && other && strcmp(path, other) == 0);
}

int tl__tls_load_identity(SSL_CTX *context, const tl_tls_opts *opts, tl_tls_message *why)
{
    tl__source certificates, keys = {0};
    bool is_apart = has_own_key(opts);
    int error = tl__source_open(&certificates, &opts->certificate, "certificate", why);
    if (!error && is_apart)
        error = tl__source_open(&keys, &opts->key, "key", why);
    if (!error)
        error = use_identity(context, &certificates, is_apart ? &keys : &certificates,
                             opts->password, why);
    tl__source_close(&keys);
    tl__source_close(&certificates);
    return error;
}

/* Whatever the user has given is trusted, even if it has not signed itself. */
static bool trust(SSL_CTX *context, const STACK_OF(X509) * roots)
{
    for (int i = 0; i < sk_X509_num(roots); i++)
        if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(context), sk_X509_value(roots, i)))
            return false;
    return X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
}

/* A server names its roots, so that clients can choose among their certificates. A list that is too
 * long would fail every handshake, while an empty one means that any may do. */
static bool name_to_clients(SSL_CTX *context, const STACK_OF(X509) * roots)
{
    int size = 0;
    for (int i = 0; i < sk_X509_num(roots); i++)
        size += 2 + i2d_X509_NAME(X509_get_subject_name(sk_X509_value(roots, i)), NULL);
    for (int i = 0; size <= LONGEST_LIST_OF_NAMES && i < sk_X509_num(roots); i++)
        if (!SSL_CTX_add_client_CA(context, sk_X509_value(roots, i)))
            return false;
    return true;
}

int tl__tls_load_roots(SSL_CTX *context, const tl_tls_opts *opts, tl_tls_message *why)
{
    tl__source text;
    STACK_OF(X509) *roots = NULL;
    int error = tl__source_open(&text, &opts->roots, "CA", why);
    if (!error)
        error = read_certificates(&text, &roots, why);
    if (!error && !trust(context, roots))
        error = tl__tls_out_of_memory(why);
    if (!error && opts->flags & TL_TLS_SERVER && !name_to_clients(context, roots))
        error = tl__tls_out_of_memory(why);
    sk_X509_pop_free(roots, X509_free);
    tl__source_close(&text);
    return error;
}
