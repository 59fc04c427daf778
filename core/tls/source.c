#include "core/tls/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char BEGIN[] = "-----BEGIN ", END[] = "-----END ", DASHES[] = "-----",
                  BOM[] = "\xEF\xBB\xBF";

static int read_file(tl__source *self, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    /* No buffer of stdio's is to be left with a key in it. */
    (void)setvbuf(file, NULL, _IONBF, 0);
    int error = (self->text = self->memory = malloc(TL_PEM_LIMIT + 1)) ? 0 : -ENOMEM;
    if (!error)
        self->size = fread(self->memory, 1, TL_PEM_LIMIT + 1, file);
    if (ferror(file))
        error = -errno;
    (void)fclose(file);
    return error;
}

void tl__source_close(tl__source *self)
{
    if (self->memory)
        OPENSSL_cleanse(self->memory, self->size);
    free(self->memory);
}

static bool begins_with(const char *at, const char *end, const char *text)
{
    return (size_t)(end - at) >= strlen(text) && memcmp(at, text, strlen(text)) == 0;
}

/* Concatenating files may leave a byte order mark in front of a block, or the next file in the line
 * of its END. OpenSSL sees only markers that have a line to themselves. */
static int separate_blocks(tl__source *self)
{
    char *copy = calloc(1, self->size + self->size / strlen(END));
    if (!copy)
        return -ENOMEM;
    size_t size = 0;
    const char *end_marker = NULL; /* in this line, while its closing dashes are still to come */
    for (const char *at = self->text, *end = at + self->size; at < end; at++) {
        if (begins_with(at, end, BOM)) {
            copy[size++] = '\n';
            at += strlen(BOM) - 1;
            end_marker = NULL;
            continue;
        }
        if (end_marker && (size_t)(at - end_marker) > strlen(END) &&
            begins_with(at - strlen(DASHES), end, DASHES)) {
            copy[size++] = '\n';
            end_marker = NULL;
        }
        if (begins_with(at, end, END))
            end_marker = at;
        else if (*at == '\n' || begins_with(at, end, BEGIN))
            end_marker = NULL;
        copy[size++] = *at;
    }
    tl__source_close(self);
    self->text = self->memory = copy;
    self->size = size;
    return 0;
}

static const char *find(const char *at, const char *end, const char *text)
{
    return memmem(at, (size_t)(end - at), text, strlen(text));
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* Why OpenSSL would not see the block that begins in this line, or NULL. */
static const char *flaw_in_line(const char *line, const char *end)
{
    const char *begin = find(line, end, BEGIN), *first = skip_blanks(line, end);
    if (!begin || begins_with(first, end, "#"))
        return NULL;
    const char *dashes = find(begin + strlen(BEGIN), end, DASHES);
    if (dashes && skip_blanks(dashes + strlen(DASHES), end) < end)
        return "is not split into lines. Each must end in LF or CRLF";
    if (begin > line)
        return begin == first ? "is indented" : "has other text before its BEGIN, in the same line";
    return dashes ? NULL : "has a damaged BEGIN line";
}

/* OpenSSL takes what it does not recognise for a comment, and so would lose a certificate. */
static int check_blocks(const tl__source *self, tl_tls_message *why)
{
    for (const char *line = self->text, *end = line + self->size; line < end;) {
        const char *newline = find(line, end, "\n");
        const char *flaw = flaw_in_line(line, newline ? newline : end);
        if (flaw)
            return tl__tls_refuse(why, -EBADMSG, "A PEM block in the %s %s.", self->label, flaw);
        line = newline ? newline + 1 : end;
    }
    return 0;
}

int tl__source_open(tl__source *self, const tl_pem *pem, const char *role, tl_tls_message *why)
{
    *self = (tl__source){.text = pem->text, .size = pem->path ? 0 : pem->size};
    if (pem->path)
        (void)snprintf(self->label, sizeof self->label, "%s file \"%s\"", role, pem->path);
    else
        (void)snprintf(self->label, sizeof self->label, "%s text in memory", role);
    int error = pem->path ? read_file(self, pem->path) : 0;
    if (error)
        return tl__tls_refuse(why, error, "The %s cannot be read: %s.", self->label,
                              strerror(-error));
    if (self->size > TL_PEM_LIMIT)
        return tl__tls_refuse(why, -EFBIG, "The %s is larger than %u MiB.", self->label,
                              TL_PEM_LIMIT >> 20);
    if (!self->size)
        return tl__tls_refuse(why, -EBADMSG, "The %s is empty.", self->label);
    return separate_blocks(self) ? tl__tls_out_of_memory(why) : check_blocks(self, why);
}
