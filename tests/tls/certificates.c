#include "tests/tls/certificates.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define DAY (24L * 60 * 60)

static void require(bool has_succeeded)
{
    if (has_succeeded)
        return;
    ERR_print_errors_fp(stderr);
    abort();
}

static void extend(X509 *x509, X509 *issuer, int kind, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, x509, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, kind, value);
    require(extension && X509_add_ext(x509, extension, -1));
    X509_EXTENSION_free(extension);
}

/* Takes the text out of a memory BIO, and empties that. */
static char *take_text(BIO *memory)
{
    char *bytes = NULL;
    long size = BIO_get_mem_data(memory, &bytes);
    char *text = strndup(bytes, (size_t)size);
    require(text && BIO_reset(memory) > 0);
    return text;
}

static void write_texts(certificate *self)
{
    BIO *memory = BIO_new(BIO_s_mem());
    require(memory && PEM_write_bio_X509(memory, self->x509));
    self->pem = take_text(memory);
    require(PEM_write_bio_PrivateKey(memory, self->key, NULL, NULL, 0, NULL, NULL));
    self->key_pem = take_text(memory);
    BIO_free(memory);
}

certificate make_certificate(certificate_plan plan)
{
    static long serial;
    certificate made = {.x509 = X509_new(), .key = EVP_EC_gen("P-256")};
    const certificate *issuer = plan.issuer ? plan.issuer : &made;
    X509 *x509 = made.x509;
    require(x509 && made.key && X509_set_version(x509, X509_VERSION_3) &&
            ASN1_INTEGER_set(X509_get_serialNumber(x509), ++serial) &&
            X509_gmtime_adj(X509_getm_notBefore(x509), (plan.days_from_now - 1) * DAY) &&
            X509_gmtime_adj(X509_getm_notAfter(x509), (plan.days_from_now + 1) * DAY) &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(x509), "CN", MBSTRING_UTF8,
                                       (const unsigned char *)plan.subject, -1, -1, 0) &&
            X509_set_issuer_name(x509, X509_get_subject_name(issuer->x509)) &&
            X509_set_pubkey(x509, made.key));
    extend(x509, issuer->x509, NID_basic_constraints,
           plan.is_authority ? "critical,CA:TRUE" : "CA:FALSE");
    if (plan.names)
        extend(x509, issuer->x509, NID_subject_alt_name, plan.names);
    require(X509_sign(x509, issuer->key, EVP_sha256()) > 0);
    write_texts(&made);
    return made;
}

void free_certificate(certificate *self)
{
    X509_free(self->x509);
    EVP_PKEY_free(self->key);
    free(self->pem);
    free(self->key_pem);
    *self = (certificate){0};
}
