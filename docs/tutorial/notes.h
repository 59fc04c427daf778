/* The notes service. A client sends lines of the form "NAME TEXT". The server saves each TEXT in
 * the file NAME.note, and answers "saved" once that is durable, or else "failed: REASON". */
#ifndef NOTES_H
#define NOTES_H

#include <thinloop/thinloop.h>

/* Returns the options that make a connection speak that protocol. */
tl_conn_opts notes_conn_opts(void);

#endif
