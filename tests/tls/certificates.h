/* Certificates that are made when they are needed, for the tests and the benchmark. Any failure
 * aborts. */
#ifndef TESTS_TLS_CERTIFICATES_H
#define TESTS_TLS_CERTIFICATES_H

#include <stdbool.h>

#include <openssl/x509.h>

/* A certificate with its key, which is on the curve P-256. */
typedef struct {
    X509 *x509;
    EVP_PKEY *key;
    char *pem;     /* of the certificate */
    char *key_pem; /* not encrypted */
} certificate;

typedef struct {
    const char *subject;       /* the common name */
    const char *names;         /* as in "DNS:localhost,IP:127.0.0.1"; or NULL */
    const certificate *issuer; /* NULL: it signs itself */
    bool is_authority;
    int days_from_now; /* to the middle of the two days for which it is valid */
} certificate_plan;

certificate make_certificate(certificate_plan plan);
void free_certificate(certificate *self);

#endif
