#include "session/messages.h"

const void *message_take(struct message *message, size_t count, size_t size)
{
	const char *taken = message->at;

	if (!taken || count > message->left / size || align_up(count * size, MESSAGE_PADDING) > message->left) {
		message->at = NULL;
		return NULL;
	}
	message->at += align_up(count * size, MESSAGE_PADDING);
	message->left -= align_up(count * size, MESSAGE_PADDING);
	return taken;
}

const char *message_take_string(struct message *message)
{
	return message_take(message, message->at ? strnlen(message->at, message->left) + 1 : 1, 1);
}

bool message_put(struct vec *message, const void *data, size_t size)
{
	void *added = vec_grow(message, align_up(size, MESSAGE_PADDING));

	if (added && size)
		memcpy(added, data, size);
	return added;
}

bool message_put_string(struct vec *message, const char *text)
{
	return message_put(message, text, strlen(text) + 1);
}
