/* Explains why a target matched nothing, and finds the names that were probably meant. */
#pragma once

#include "base/target_syntax.h"

/* Fails with ENOENT, and with the reason in the message. To add near matches, it has to read every symbol. */
int fail_no_match(const struct target *target, bool suggests);
