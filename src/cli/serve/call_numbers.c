#include "cli/serve/call_numbers.h"

#include <pthread.h>

#include "base/hash_map.h"
#include "query/complaint.h"

struct numbering {
	uint64_t next; /* unless it is lent */
	const struct channel *borrower;
	uint64_t *word;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct vec numberings;
static struct hash_map indexes; /* each plus 1 */

static void recall(struct numbering *numbering)
{
	uint64_t next = numbering->word ? __atomic_exchange_n(numbering->word, 0, __ATOMIC_SEQ_CST) : 0;

	*numbering = (struct numbering){MAX(next, numbering->next)};
}

static struct numbering *numbering_of(uint64_t key)
{
	uint64_t *index = hash_map_put(&indexes, key);

	if (index && !*index && vec_append(&numberings, &(struct numbering){.next = 1}, sizeof(struct numbering)))
		*index = VEC_COUNT(&numberings, struct numbering);
	return index && *index ? VEC_AT(&numberings, struct numbering, *index - 1) : NULL;
}

bool answer_call_number(const struct channel *channel, const struct process_id *process, struct message *message,
			struct vec *answer)
{
	const struct number_question *question = MESSAGE_TAKE(message, struct number_question, 1);
	uint64_t *words =
		question ? channel_at(channel, question->words, ((uint64_t)question->slot + 1) * sizeof *words) : NULL;
	struct numbering *numbering;
	uint64_t number = 0;

	if (!words || question->function >= FUNCTIONS_MAX)
		return complain("the question is malformed");
	pthread_mutex_lock(&lock);
	numbering = numbering_of((process ? hash_bytes(HASH_SEED, process, sizeof *process) << 20 : 0) +
				 question->function + 1);
	if (numbering) {
		recall(numbering);
		number = numbering->next;
		*numbering = (struct numbering){number + 1, channel, &words[question->slot]};
		STORE(*numbering->word, number + 1);
	}
	pthread_mutex_unlock(&lock);
	return (number && message_put(answer, &number, sizeof number)) || complain("out of memory");
}

void call_numbers_recall(const struct channel *channel)
{
	pthread_mutex_lock(&lock);
	VEC_EACH(&numberings, struct numbering, numbering)
		if (numbering->borrower == channel)
			recall(numbering);
	pthread_mutex_unlock(&lock);
}
