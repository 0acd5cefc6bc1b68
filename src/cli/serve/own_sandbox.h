/*
 * A command inherits the seccomp filters that `probe` itself is under, and not even root may read those. So a child of
 * ours tries each call that the agent makes and that a program may never have made.
 */
#pragma once

#include "session/channel.h"

/* If any of them kills, gives the channel a filter that forbids those that do. */
void own_sandbox_describe(struct channel *channel);
