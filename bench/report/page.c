/* Replacing a marked part of a Markdown page, and keeping the prose around it. */
#include <stdlib.h>
#include <string.h>

#include "bench/report/report.h"

/* Makes the file if there is none. */
static char *read_whole(const char *path)
{
    FILE *file = open_file(path, "a+e");
    SYS(fseek(file, 0, SEEK_END));
    size_t size = (size_t)SYS(ftell(file));
    SYS(fseek(file, 0, SEEK_SET));
    char *text = NEW(char, size + 1);
    if (fread(text, 1, size, file) != size)
        fail("%s: cannot read it", path);
    close_file(file, path);
    return text;
}

page_part open_part(const char *path, const char *name)
{
    label opening = labelled("<!-- bench %s -->", name);
    page_part part = {
        .path = path, .closing = labelled("<!-- /bench %s -->", name), .text = read_whole(path)};
    char *from = strstr(part.text, opening.text);
    part.rest = from ? strstr(from, part.closing.text) : NULL;
    if (from && !part.rest)
        fail("%s has %s without %s", path, opening.text, part.closing.text);
    if (from)
        *from = '\0';

    /* The draft is renamed into place, so that a failure cannot lose the prose. */
    SYS(asprintf(&part.draft, "%s.new", path));
    part.out = open_file(part.draft, "we");
    (void)fprintf(part.out, "%s%s\n", part.text, opening.text);
    return part;
}

void close_part(page_part *part)
{
    if (part->rest)
        (void)fputs(part->rest, part->out);
    else
        (void)fprintf(part->out, "%s\n", part->closing.text);
    close_file(part->out, part->draft);
    SYS(rename(part->draft, part->path));
    free(part->draft);
    free(part->text);
}
