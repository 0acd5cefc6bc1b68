#include "agent/methods/inject.h"

#include "agent/collect/writer.h"
#include "agent/engine/ask.h"
#include "agent/engine/process_state.h"
#include "agent/runtime/sandbox.h"

/* splitmix64, so that the same seed fails the same calls. */
static double random_fraction(uint64_t seed, uint64_t number)
{
	uint64_t mixed = seed * UINT64_C(0xd1342543de82ef95) + number * UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return (double)((mixed ^ mixed >> 31) >> 11) / (double)(UINT64_C(1) << 53);
}

static bool is_picked(const struct injection *injection, uint64_t number)
{
	if (injection->when && (injection->from_then_on ? number < injection->when : number != injection->when))
		return false;
	return injection->chance == 0 || random_fraction(injection->seed, number) < injection->chance;
}

/* The words that hold each function's next number while this program has the counting. */
static shared_offset number_words(const struct point *point)
{
	struct link *link = &point->collector->link;
	shared_offset *place = link->settings.each_process ? &process_state->call_numbers[point->writer][point->segment]
							   : &link->header->call_numbers[point->segment];

	if (!LOAD(*place))
		SWAP_IF(*place, &(shared_offset){0},
			link_take(link, point->collector->segments[point->segment].slots * sizeof(uint64_t)));
	return link_cover(link, 0) ? LOAD(*place) : 0;
}

/* Counts from 1, across all of the session's threads and processes. Returns 0 if `probe` does not answer. */
static uint64_t call_number(const struct point *point)
{
	struct link *link = &point->collector->link;
	struct number_question question = {point->function, number_words(point), point->slot};
	uint64_t *next = (uint64_t *)link_at(link, question.words) + point->slot, number;
	struct reply reply;

	if (!question.words)
		return 0;
	for (number = LOAD(*next); number;)
		if (SWAP_IF(*next, &number, number + 1))
			return number;
	if (!ask(link, REQUEST_CALL_NUMBER, &(struct request_part){&question, sizeof question}, 1, &reply))
		memcpy(&number, reply.message.at, sizeof number);
	reply_end(&reply);
	return number;
}

static bool is_chosen(const struct point *point)
{
	const struct injection *injection = &point->collector->link.settings.injection;
	uint64_t number;

	if (!injection->when && injection->chance == 0)
		return true;
	number = call_number(point);
	if (!number)
		count_dropped(point->collector);
	return number && is_picked(injection, number);
}

static void take(const struct passed_call *call)
{
	const struct point *point = call->point;
	const struct injection *injection = &point->collector->link.settings.injection;
	size_t float_size = point->question->float_result_size;
	struct injections *counts = table_entry(call->writer, point, sizeof *counts);

	if (!counts || !link_is_alive(&point->collector->link))
		return;
	counts->calls++;
	/* Only at a function's entry is there a caller to return to. */
	if (!is_chosen(point) || (injection->returns && !probe_caller(call->hit)))
		return;
	counts->injected++;
	if (injection->delay_ns)
		nap(injection->delay_ns);
	if (injection->returns && float_size)
		probe_set_float_retval(call->hit, float_size, (double)(int64_t)injection->value);
	if (injection->returns)
		probe_skip(call->hit, injection->value);
	if (injection->error_number)
		probe_set_errno(call->hit, injection->error_number);
}

const struct method inject_method = {.take = take, .needs_full_path = true};
