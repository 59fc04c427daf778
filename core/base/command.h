/* Running a program as a child. */
#ifndef THINLOOP_CORE_BASE_COMMAND_H
#define THINLOOP_CORE_BASE_COMMAND_H

#include <thinloop/process.h>

/* The default of tl_system's process_start. Any thread. */
pid_t tl__command_run(const tl_command *command);

#endif
