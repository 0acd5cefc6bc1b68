/* Puts a request to `probe`. It takes no lock and maps nothing of its own, so it may be done at a hit or after vfork().
 */
#pragma once

#include "agent/engine/link.h"
#include "session/messages.h"

struct request_part {
	const void *data;
	size_t size;
};

struct reply {
	struct mailbox *mailbox;
	struct message message;
	const char *why; /* if the request failed */
};

/* Returns 0 or a negative errno: -ESRCH if `probe` does not answer. The reply lasts until reply_end(), which must
 * follow. */
int ask(struct link *link, enum request request, const struct request_part *parts, size_t count, struct reply *reply);
void reply_end(struct reply *reply);

/* For a request whose answer holds nothing. */
int tell(struct link *link, enum request request, const void *data, size_t size);

/* Does not wait for the answer. */
void ask_ahead(struct link *link, enum request request, const void *data, size_t size);

/* The link over which the engine's own questions go, during an operation; or NULL. */
extern struct link *engine_link;

/* Asks over that, within an operation, and fails with the reason. */
int engine_ask(enum request request, const struct request_part *parts, size_t count, struct reply *reply);
