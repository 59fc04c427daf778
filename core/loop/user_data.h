/* The user's pointer on a loop. */
#ifndef THINLOOP_CORE_LOOP_USER_DATA_H
#define THINLOOP_CORE_LOOP_USER_DATA_H

#include "core/base/ctx.h"

/* Gives it back, as the loop's last callback. */
void tl__user_data_close(tl_ctx *ctx);

#endif
