/* Certificates and keys as people save them, and what is said of those that cannot be read. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/pem.h>
#include <openssl/ui.h>

#include "tests/support/fds.h"
#include "tests/tls/pki.h"

#define BOM "\xEF\xBB\xBF"
#define LEAF pki.indirect.pem
#define ISSUER pki.intermediate.pem
#define KEY pki.indirect.key_pem

static SSL_CTX *loaded;

static int keep_context(void *arg UNUSED, SSL_CTX *context)
{
    loaded = context;
    return 0;
}

static void load(tl_tls_opts opts)
{
    opts.on_context = keep_context;
    new_tls(opts);
    ck_assert_uint_eq(ERR_peek_error(), 0);
}

static tl_tls_opts from_one_file(const char *text)
{
    return tl_tls_server_make(save_text("both.pem", text), NULL);
}

static tl_tls_opts with_key(const char *text)
{
    return tl_tls_server_make(save_text("chain.pem", JOINED(LEAF, ISSUER)),
                              save_text("key.pem", text));
}

static void expect_whole_identity(tl_tls_opts opts)
{
    load(opts);
    STACK_OF(X509) *chain = NULL;
    EXPECT(X509_cmp(SSL_CTX_get0_certificate(loaded), pki.indirect.x509) == 0);
    EXPECT(EVP_PKEY_eq(SSL_CTX_get0_privatekey(loaded), pki.indirect.key) == 1);
    EXPECT(SSL_CTX_get0_chain_certs(loaded, &chain));
    ck_assert_int_eq(sk_X509_num(chain), 1);
    EXPECT(X509_cmp(sk_X509_value(chain, 0), pki.intermediate.x509) == 0);
}

static void expect_roots(const char *text, int count)
{
    load(tl_tls_client_make(save_text("roots.pem", text)));
    ck_assert_int_eq(sk_X509_OBJECT_num(X509_STORE_get0_objects(SSL_CTX_get_cert_store(loaded))),
                     count);
}

/* How an editor or a tool may leave a file. */
static const struct {
    const char *before, *newline, *after; /* the last replaces the final newline */
} habits[] = {
    {"", "\n", "\n"},
    {"", "\r\n", "\r\n"},
    {"", "\n", ""},
    {"", "\r\n", ""},
    {"", " \t\n", "\n\n\n"},
    {BOM, "\n", "\n"},
    {BOM, "\r\n", "\r\n\r\n"},
    {BOM, "\r\n", ""},
    {"Bag Attributes\n    friendlyName: caf\xC3\xA9\nsubject=CN = x\n", "\n", "\nthe end\n"},
    {"Bag Attributes\n", "\n", ""},
    {BOM "# A comment\r\n\r\n", "\r\n", "\r\n"},
};

static const char *rewritten(const char *text, const char *before, const char *newline,
                             const char *after)
{
    char changed[4096], *end = stpcpy(changed, before);
    for (; text[1]; text++)
        end = stpcpy(end, *text == '\n' ? newline : (char[]){*text, '\0'});
    (void)stpcpy(end, after);
    return JOINED(changed);
}

static const char *saved_with(int habit, const char *text)
{
    return rewritten(text, habits[habit].before, habits[habit].newline, habits[habit].after);
}

TEST_EACH(files_are_read_as_they_were_saved_and_when_they_are_concatenated, COUNT_OF(habits))
{
    char *leaf = strdup(saved_with(_i, LEAF)), *issuer = strdup(saved_with(_i, ISSUER));
    char *key = strdup(saved_with(_i, KEY));
    expect_whole_identity(tl_tls_server_make(save_text("chain.pem", JOINED(leaf, issuer)),
                                             save_text("key.pem", key)));
    expect_whole_identity(from_one_file(JOINED(key, leaf, issuer)));
    expect_whole_identity(from_one_file(JOINED(leaf, issuer, key)));
    expect_whole_identity(from_one_file(JOINED(issuer, key, leaf)));
    expect_roots(JOINED(leaf, issuer), 2);
    tl_tls_opts in_memory = tl_tls_server_make(NULL, NULL);
    in_memory.certificate = text_pem(JOINED(leaf, issuer, key));
    expect_whole_identity(in_memory);
    free(leaf);
    free(issuer);
    free(key);
}

TEST(a_root_that_has_been_commented_out_is_not_trusted)
{
    expect_roots(JOINED("# ", pki.other_root.pem, pki.root.pem), 1);
}

TEST(text_in_memory_needs_no_terminator)
{
    char *text = strdup(JOINED(LEAF, ISSUER, KEY));
    size_t size = strlen(text) - 1;
    char *exact = realloc(text, size);
    tl_tls_opts opts = tl_tls_server_make(NULL, NULL);
    opts.certificate = tl_pem_memory(exact, size);
    expect_whole_identity(opts);
    free(exact);
}

TEST(a_pipe_that_is_named_twice_is_read_once)
{
    fd_pair ends = make_pipe();
    put(ends.far, JOINED(KEY, LEAF, ISSUER));
    SYS(close(ends.far));
    char path[32];
    SYS(snprintf(path, sizeof path, "/dev/fd/%d", ends.near));
    expect_whole_identity(tl_tls_server_make(path, path));
}

/* Frees the BIO. */
static const char *text_in(BIO *memory)
{
    char *bytes = NULL;
    EXPECT(BIO_write(memory, "", 1) == 1 && BIO_get_mem_data(memory, &bytes) > 1);
    const char *text = JOINED(bytes);
    BIO_free(memory);
    return text;
}

static const char *key_text(EVP_PKEY *key, bool is_traditional, const char *password)
{
    BIO *memory = BIO_new(BIO_s_mem());
    EXPECT((is_traditional ? PEM_write_bio_PrivateKey_traditional : PEM_write_bio_PrivateKey)(
        memory, key, password ? EVP_aes_128_cbc() : NULL, NULL, 0, NULL, (void *)password));
    return text_in(memory);
}

TEST(a_traditional_key_may_follow_its_ec_parameters)
{
    BIO *memory = BIO_new(BIO_s_mem());
    EXPECT(PEM_write_bio_Parameters(memory, pki.indirect.key));
    const char *text = JOINED(text_in(memory), key_text(pki.indirect.key, true, NULL));
    EXPECT(strstr(text, "BEGIN EC PARAMETERS") && strstr(text, "BEGIN EC PRIVATE KEY"));
    expect_whole_identity(with_key(text));
    expect_whole_identity(from_one_file(JOINED(text, LEAF, ISSUER)));
}

static const char *certificate_for(EVP_PKEY *key)
{
    X509 *x509 = X509_dup(pki.localhost.x509);
    BIO *memory = BIO_new(BIO_s_mem());
    EXPECT(X509_set_pubkey(x509, key) && X509_sign(x509, pki.root.key, EVP_sha256()) &&
           PEM_write_bio_X509(memory, x509));
    X509_free(x509);
    return text_in(memory);
}

TEST(rsa_and_ed25519_keys_are_read)
{
    EVP_PKEY *rsa = EVP_RSA_gen(2048), *edwards = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    for (int i = 0; i < 3; i++) {
        EVP_PKEY *key = i < 2 ? rsa : edwards;
        load(from_one_file(JOINED(certificate_for(key), key_text(key, i == 0, NULL))));
        EXPECT(EVP_PKEY_eq(SSL_CTX_get0_privatekey(loaded), key) == 1);
    }
    expect_refusal(with_key(key_text(rsa, false, NULL)), -EKEYREJECTED, "does not match");
    EVP_PKEY_free(rsa);
    EVP_PKEY_free(edwards);
}

TEST(a_weak_key_is_refused)
{
    EVP_PKEY *key = EVP_RSA_gen(512);
    expect_refusal(from_one_file(JOINED(certificate_for(key), key_text(key, false, NULL))),
                   -EKEYREJECTED, "both.pem\" cannot be used: ee key too small");
    EVP_PKEY_free(key);
}

TEST(a_key_that_does_not_match_names_both_files)
{
    const char *why = expect_refusal(with_key(pki.alice.key_pem), -EKEYREJECTED,
                                     "key.pem\" does not match the certificate file");
    EXPECT_WORDS(why, "chain.pem");
}

static int on_prompt(UI *ui UNUSED)
{
    fail_at(__FILE__, __LINE__, "OpenSSL", "it asks for a password");
}

TEST_EACH(an_encrypted_key_needs_its_password_and_never_prompts, 2)
{
    UI_METHOD *terminal = UI_create_method("terminal");
    EXPECT(UI_method_set_opener(terminal, on_prompt) == 0);
    UI_set_default_method(terminal);
    char overlong[2000] = "";
    memset(overlong, 'a', sizeof overlong - 1);
    const char *key = key_text(pki.indirect.key, _i, "sesame"), *wrong[] = {"salt", "", overlong};
    tl_tls_opts both[] = {with_key(key), from_one_file(JOINED(key, LEAF, ISSUER))};
    for (tl_tls_opts *opts = both; opts < both + 2; opts++) {
        expect_refusal(*opts, -ENOKEY, ".pem\" is encrypted, and no password was given");
        for (int i = 0; i < COUNT_OF(wrong); i++) {
            opts->password = wrong[i];
            expect_refusal(*opts, -EKEYREJECTED, "password does not decrypt the key in the");
        }
        opts->password = "sesame";
        expect_whole_identity(*opts);
    }
    UI_set_default_method(UI_null());
    UI_destroy_method(terminal);
}

enum {
    CERTIFICATE,
    PRIVATE_KEY,
    ROOTS,
    USES
};

/* Checks the error, the cause, and that the sentence names the file and what it is for. */
static void expect_bad_file(int use, const char *path, int error, const char *words)
{
    static const char *const labels[] = {"certificate", "key", "CA"};
    tl_tls_opts opts = strict_server_opts(&pki.indirect);
    tl_pem *fields[] = {&opts.certificate, &opts.key, &opts.roots};
    *fields[use] = tl_pem_file(path);
    const char *why = expect_refusal(opts, error, words);
    EXPECT_WORDS(why, JOINED(labels[use], " file \"", path, "\""));
}

static const char *good_text(int use)
{
    return use == PRIVATE_KEY ? KEY : LEAF;
}

TEST_EACH(a_file_that_is_missing_a_folder_empty_or_oversized_is_named, USES)
{
    expect_bad_file(_i, save("missing.pem", NULL, 0), -ENOENT, strerror(ENOENT));
    expect_bad_file(_i, make_folder().path, -EISDIR, strerror(EISDIR));
    expect_bad_file(_i, save_text("empty.pem", ""), -EBADMSG, "is empty");
    const char *path = save_text("large.pem", good_text(_i));
    SYS(truncate(path, TL_PEM_LIMIT + 1));
    expect_bad_file(_i, path, -EFBIG, "larger than 4 MiB");
}

TEST_EACH(a_file_in_another_format_is_named, USES)
{
    unsigned char bytes[4096] = {0xFF, 0xFE}, *end = bytes;
    const char *text = good_text(_i);
    for (size_t i = 0; text[i]; i++)
        bytes[2 + 2 * i] = text[i];
    expect_bad_file(_i, save("wide.pem", bytes, 2 + 2 * strlen(text)), -EBADMSG, "UTF-16");
    int size = _i == PRIVATE_KEY ? i2d_PrivateKey(pki.indirect.key, &end)
                                 : i2d_X509(pki.indirect.x509, &end);
    expect_bad_file(_i, save("binary.der", bytes, size), -EBADMSG, "DER");
    const char *lack = _i == PRIVATE_KEY ? "has no private key" : "has no certificate";
    expect_bad_file(_i, save_text("notes.txt", "Some words.\n"), -EBADMSG, lack);
    expect_bad_file(_i, save_text("swapped.pem", _i == PRIVATE_KEY ? LEAF : KEY), -EBADMSG, lack);
}

TEST_EACH(a_truncated_or_corrupt_file_is_named, USES)
{
    char *text = strdup(good_text(_i)), *body = strchr(text, '\n') + 1;
    expect_bad_file(_i, save("half.pem", text, strlen(text) / 2), -EBADMSG, "is damaged");
    expect_bad_file(_i, save("most.pem", text, strlen(text) - 8), -EBADMSG, "is damaged");
    body[0] = '*';
    expect_bad_file(_i, save_text("not-base64.pem", text), -EBADMSG, "is damaged");
    body[0] = 'A';
    expect_bad_file(_i, save_text("not-der.pem", text), -EBADMSG, "is damaged");
    free(text);
}

TEST(a_damaged_certificate_is_not_passed_over)
{
    const char *text = JOINED(LEAF, ISSUER);
    for (int use = CERTIFICATE; use < USES; use += ROOTS)
        expect_bad_file(use, save("cut.pem", text, strlen(text) - 100), -EBADMSG,
                        "damaged in a block after 1 good certificate:");
}

/* What pasting may do to a block. */
static const struct {
    const char *before, *newline, *cause;
} mishaps[] = {
    {"  ", "\n  ", "is indented"},
    {"\t", "\n", "is indented"},
    {"", "\r", "is not split into lines"},
    {"", " ", "is not split into lines"},
    {"", "", "is not split into lines"},
    {"\"", "\\n", "is not split into lines"},
    {"PEM=\"", "\n", "other text before its BEGIN"},
};

TEST_EACH(a_block_that_openssl_would_pass_over_is_named, COUNT_OF(mishaps))
{
    for (int use = 0; use < USES; use++) {
        char *block =
            strdup(rewritten(good_text(use), mishaps[_i].before, mishaps[_i].newline, "\n"));
        expect_bad_file(use, save_text("alone.pem", block), -EBADMSG, mishaps[_i].cause);
        expect_bad_file(use, save_text("among.pem", JOINED(good_text(use), block)), -EBADMSG,
                        mishaps[_i].cause);
        free(block);
    }
}

TEST(a_block_whose_first_line_is_cut_is_named)
{
    const char *text = JOINED(LEAF, "-----BEGIN CERTIFICATE---", strchr(ISSUER, '\n'));
    expect_bad_file(ROOTS, save_text("cut.pem", text), -EBADMSG, "has a damaged BEGIN line");
}

TEST(text_in_memory_is_named_as_such)
{
    tl_tls_opts opts = server_opts(&pki.localhost);
    opts.key.size = 0;
    expect_refusal(opts, -EBADMSG, "The key text in memory is empty.");
    opts.key.size = 100;
    expect_refusal(opts, -EBADMSG, "key text in memory is damaged");
    opts.certificate.size = SIZE_MAX;
    expect_refusal(opts, -EFBIG, "The certificate text in memory is larger");
}

TEST(a_mismatch_says_that_only_the_first_key_was_tried)
{
    expect_refusal(with_key(JOINED(pki.alice.key_pem, KEY)), -EKEYREJECTED,
                   "first of several keys");
}

TEST(a_cipher_that_openssl_lacks_is_not_blamed_on_the_password)
{
    tl_tls_opts opts = with_key(JOINED("-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n",
                                       "DEK-Info: DES-CBC,0011223344556677\n\nAAAAAAAAAAA=\n",
                                       "-----END EC PRIVATE KEY-----\n"));
    opts.password = "right";
    expect_refusal(opts, -EBADMSG, "no longer offers");
    X509_SIG *sealed = X509_SIG_new();
    X509_ALGOR *cipher = NULL;
    ASN1_OCTET_STRING *bytes = NULL;
    BIO *memory = BIO_new(BIO_s_mem());
    X509_SIG_getm(sealed, &cipher, &bytes);
    EXPECT(PKCS5_pbe_set0_algor(cipher, NID_pbeWithMD5AndDES_CBC, 0, NULL, 0) &&
           ASN1_STRING_set(bytes, "12345678", 8) && PEM_write_bio_PKCS8(memory, sealed));
    X509_SIG_free(sealed);
    opts.key = text_pem(text_in(memory));
    expect_refusal(opts, -EBADMSG, "no longer offers");
}

TEST(a_block_that_follows_a_cut_end_marker_is_not_lost)
{
    const char *text = JOINED("-----END CERTIFICATE---", pki.root.pem, pki.other_root.pem);
    expect_refusal(tl_tls_client_make(save_text("roots.pem", text)), -EBADMSG, "before its BEGIN");
}
