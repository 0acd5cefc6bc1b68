/* Works out what a static program runs on from its file, which may have no symbols. */
#pragma once

#include <sys/types.h>

#include "session/runtime.h"

/* For any other program `is_static` stays false. Returns NULL, or why the agent cannot work in it. */
const char *describe_runtime(int fd, struct runtime *described);

/* The same for the program that a thread runs. One whose file we may not read is taken to have a loader. */
const char *describe_process(pid_t tid, struct runtime *described);
