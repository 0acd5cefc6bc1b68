/* What each of the agent's operations does before and after its own work. */
#pragma once

#include "agent/engine/link.h"

/*
 * Runs `work` as an operation, with the list of modules up to date and the engine's questions going over `link`. Unless
 * this thread is in the loader, or there is no other, `checks_loader` must be set: then -EAGAIN means that the loader
 * is at work.
 */
int agent_transaction(struct link *link, bool checks_loader, int (*work)(void *), void *context);
