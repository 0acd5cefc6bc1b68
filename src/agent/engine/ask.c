#include "agent/engine/ask.h"

#include "agent/engine/process_state.h"
#include "core/process/error.h"

#define BUFFER_FIRST 4096

struct link *engine_link;

static struct mailbox *claim_mailbox(struct link *link)
{
	struct patience patience = {0};

	do {
		for (struct mailbox *mailbox = link->header->mailboxes; mailbox < link->header->mailboxes + MAILBOXES;
		     mailbox++)
			if (SWAP_IF(mailbox->state, &(uint32_t){MAILBOX_FREE}, MAILBOX_FILLING))
				return mailbox;
	} while (link_wait(link, &patience, NULL, 0));
	return NULL;
}

static void release(struct mailbox *mailbox)
{
	mailbox->sender.pid = 0;
	STORE(mailbox->state, MAILBOX_FREE);
}

static bool fill(struct link *link, struct mailbox *mailbox, const struct request_part *parts, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += align_up(parts[i].size, MESSAGE_PADDING);
	if (size > mailbox->capacity || !mailbox->buffer) {
		mailbox->buffer = link_take(link, MAX(2 * size, BUFFER_FIRST));
		mailbox->capacity = mailbox->buffer ? MAX(2 * size, BUFFER_FIRST) : 0;
	}
	if (!mailbox->buffer || !link_cover(link, 0))
		return false;
	memset(link_at(link, mailbox->buffer), 0, size);
	mailbox->size = 0;
	for (size_t i = 0; i < count; i++) {
		memcpy((char *)link_at(link, mailbox->buffer) + mailbox->size, parts[i].data, parts[i].size);
		mailbox->size += align_up(parts[i].size, MESSAGE_PADDING);
	}
	return true;
}

static int post(struct link *link, enum request request, const struct request_part *parts, size_t count,
		bool unattended, struct mailbox **posted)
{
	struct process_id sender = calling_process();
	struct mailbox *mailbox = link_is_alive(link) ? claim_mailbox(link) : NULL;

	if (!mailbox)
		return -ESRCH;
	mailbox->sender = sender;
	if (!fill(link, mailbox, parts, count)) {
		release(mailbox);
		return -ENOMEM;
	}
	mailbox->request = request;
	mailbox->unattended = unattended;
	STORE(mailbox->state, MAILBOX_ASKED);
	link_wake_reader(link);
	*posted = mailbox;
	return 0;
}

/* `probe` frees a mailbox that is left to it. If the answer came just then, that falls to whoever is first. */
static int await(struct link *link, struct mailbox *mailbox)
{
	struct patience patience = {0};

	while (LOAD(mailbox->state) == MAILBOX_ASKED) {
		if (link_wait(link, &patience, &mailbox->state, MAILBOX_ASKED))
			continue;
		mailbox->sender.pid = 0;
		__atomic_store_n(&mailbox->unattended, true, __ATOMIC_SEQ_CST);
		SWAP_IF(mailbox->state, &(uint32_t){MAILBOX_ANSWERED}, MAILBOX_FREE);
		return -ESRCH;
	}
	return 0;
}

int ask(struct link *link, enum request request, const struct request_part *parts, size_t count, struct reply *reply)
{
	struct mailbox *mailbox;
	int error = post(link, request, parts, count, false, &mailbox);

	if (!error)
		error = await(link, mailbox);
	*reply = (struct reply){error ? NULL : mailbox};
	if (!error && !link_cover(link, 0))
		error = -ENOMEM;
	if (error) {
		reply->why = error == -ESRCH ? "probe was stopped, and did not answer" : "it could map no more memory";
		return error;
	}
	reply->message = (struct message){link_at(link, mailbox->buffer), mailbox->size};
	reply->why = mailbox->error && mailbox->size ? reply->message.at : "probe is out of memory";
	return mailbox->error;
}

void reply_end(struct reply *reply)
{
	if (reply->mailbox)
		release(reply->mailbox);
	reply->mailbox = NULL;
}

int tell(struct link *link, enum request request, const void *data, size_t size)
{
	struct reply reply;
	int error = ask(link, request, &(struct request_part){data, size}, 1, &reply);

	reply_end(&reply);
	return error;
}

void ask_ahead(struct link *link, enum request request, const void *data, size_t size)
{
	struct mailbox *mailbox;

	post(link, request, &(struct request_part){data, size}, 1, true, &mailbox);
}

int engine_ask(enum request request, const struct request_part *parts, size_t count, struct reply *reply)
{
	int error;

	*reply = (struct reply){0};
	if (!engine_link)
		return fail(ESRCH, "no session is left");
	error = ask(engine_link, request, parts, count, reply);
	return error ? fail(-error, "%s", reply->why) : 0;
}
