#include "agent/collect/evaluate.h"

#include "agent/collect/code_map.h"
#include "agent/collect/evaluate_full.h"
#include "agent/collect/evaluate_text.h"
#include "agent/collect/go_interfaces.h"
#include "agent/collect/identity.h"
#include "agent/collect/under.h"
#include "agent/reads/safe_read.h"
#include "agent/reads/thread_data.h"
#include "language/arithmetic.h"

static void say_ambiguous(struct collector *collector)
{
	if (!__atomic_exchange_n(&collector->has_said_ambiguous, true, __ATOMIC_RELAXED))
		link_note_unprobed(&collector->link, NULL,
				   "a value with no type could be a negative int or lie above 2 GB, and was taken as "
				   "null; give its type");
}

static OUT_OF_LINE void say_too_long(struct collector *collector)
{
	if (!__atomic_exchange_n(&collector->has_said_too_long, true, __ATOMIC_RELAXED))
		link_note_unprobed(
			&collector->link, NULL,
			"a string went on past the 1 MB that a glob looks at, and its match was taken as null");
}

static void append(struct evaluation *evaluation, const struct step *step)
{
	struct put_value *value = (struct put_value *)evaluation->put_at;

	value->column = step->value;
	evaluation->put_at += sizeof *value + align_up(value->size, sizeof(uint64_t));
}

static ALWAYS_INLINE void put(struct evaluation *evaluation, const struct step *step, uint64_t bits,
			      enum put_status status)
{
	*(struct put_value *)evaluation->put_at = (struct put_value){bits, .status = status};
	append(evaluation, step);
}

static ALWAYS_INLINE bool put_string(struct evaluation *evaluation, const struct step *step, uintptr_t address,
				     uint64_t limit)
{
	evaluation->bad_address = address + 1;
	if (!put_text((struct put_value *)evaluation->put_at, address, limit, step->flags & ENDS_AT_NUL))
		return false;
	append(evaluation, step);
	return true;
}

static ALWAYS_INLINE bool load(struct evaluation *evaluation, const struct step *step, uintptr_t address,
			       uint64_t *result)
{
	evaluation->bad_address = address + 1;
	if (!safe_load(address, step->size, result))
		return false;
	if (step->flags & EXTENDS_SIGN)
		*result = extend_bits(*result, 8 * step->size, true);
	return true;
}

static const struct text_pattern *pattern_of(const struct evaluation *evaluation, const struct step *step)
{
	return (const struct text_pattern *)((const char *)evaluation->point->question + step->value);
}

/* The steps that cost much more than a call anyway. Returns false for null. */
static OUT_OF_LINE bool take_long_step(struct evaluation *evaluation, const struct step *step, uint64_t a, uint64_t b,
				       uint64_t *result)
{
	const struct point *point = evaluation->point;

	switch (step->operation) {
	case OP_NULL:
		evaluation->bad_address = 0;
		return false;
	case OP_AMBIGUOUS:
		say_ambiguous(point->collector);
		return false;
	case OP_UNDER:
		return under_value(point, step, result);
	case OP_PID:
		*result = caller_ids(evaluation->writer).pid;
		return true;
	case OP_TID:
		*result = caller_ids(evaluation->writer).tid;
		return true;
	case OP_THREAD_NAME:
		*result = (uintptr_t)thread_name(evaluation->writer);
		return *result;
	case OP_THREAD_DATA:
		return thread_data_find(a, result);
	case OP_FUNCTION_NAME:
		*result = (uintptr_t)function_name_at(point->collector, a);
		return *result;
	case OP_GO_TEXT:
		return go_interface_text(a, b, step->size, result);
	case OP_PUT_BAD:
		if (evaluation->bad_address)
			put(evaluation, step, evaluation->bad_address - 1, PUT_BAD);
		return true;
	default:
		if (evaluation->is_left && (step->operation == OP_REGISTER || step->operation == OP_FLOAT_ARGUMENT))
			return false;
		return evaluate_in_full(evaluation->hit, point->collector, step, a, b, result);
	}
}

static ALWAYS_INLINE uint64_t duration_ns(const struct evaluation *evaluation)
{
	uint64_t ticks = (int64_t)evaluation->duration_ticks < 0 ? 0 : evaluation->duration_ticks;

	return (uint64_t)((unsigned __int128)ticks * evaluation->point->collector->link.settings.scaled_ns_per_tick >>
			  32);
}

/* The runtime has moved its own pointers, if the stack has moved since the call's entry. */
static ALWAYS_INLINE uintptr_t follow_stack(uintptr_t address)
{
	const struct goroutine *goroutine = own_goroutine();

	if (!goroutine || address - goroutine->entry_low >= goroutine->entry_size)
		return address;
	return address + goroutine->high - (goroutine->entry_low + goroutine->entry_size);
}

/* Each is a case of its own, so that a step takes one indirect jump. */
#define CALCULATED(operation)                                                                            \
	case operation:                                                                                  \
		registers[0] = step->value;                                                              \
		if (!calculate(operation, A, B, step->flags, &TO) || ((operation) >= OP_EQUAL && FAILS)) \
			break;                                                                           \
		continue

#define A (step->flags & A_IS_ARGUMENT ? evaluation->hit->arg[step->a] : registers[step->a])
#define B registers[step->b]
#define LIMIT (step->flags & HAS_NO_LIMIT ? UINT64_MAX : B)
#define TO registers[step->to]
#define FAILS (step->flags & MUST_HOLD && !TO)

/* A case continues with the next step, or breaks to take the step's jump. */
/* NOLINTNEXTLINE(readability-function-cognitive-complexity,readability-function-size): one flat switch */
bool evaluate_steps(struct evaluation *evaluation, const struct step *step)
{
	uint64_t registers[REGISTERS_MAX];

	if (evaluation->point->question->reads_memory)
		plain_loads_decide(evaluation->hit, evaluation->point->module_low);
	for (;; step++) {
		switch (step->operation) {
		case OP_CONSTANT:
			TO = step->value;
			continue;
		case OP_MODULE_ADDRESS:
			TO = evaluation->point->module_low + step->value;
			continue;
		case OP_THREAD_POINTER:
			TO = arch_thread_pointer();
			continue;
		case OP_ARGUMENT:
			TO = evaluation->hit->arg[step->value];
			continue;
		case OP_STACK_ARGUMENTS:
			TO = (uintptr_t)evaluation->hit->stack_args;
			continue;
		case OP_GO_REGISTER:
			if (evaluation->is_left)
				break;
			TO = *(const uint64_t *)((const char *)evaluation->hit + step->value);
			continue;
		case OP_RESULT:
			if (evaluation->is_left)
				break;
			TO = probe_retval(evaluation->hit);
			continue;
		case OP_CALLER:
			TO = (uintptr_t)probe_caller(evaluation->hit);
			if (!TO)
				break;
			continue;
		case OP_DURATION:
			TO = duration_ns(evaluation);
			continue;
		case OP_ERRNO:
			TO = running_thread()->goroutine ? 0 : (uint64_t)*thread_errno();
			continue;
		case OP_LOAD:
			if (!load(evaluation, step, A + step->value, &TO))
				break;
			continue;
		case OP_MATCH:
			if (!match_text(pattern_of(evaluation, step), A, LIMIT, step->flags & ENDS_AT_NUL,
					evaluation->put_at, &TO)) {
				if (TO == TOO_LONG_TO_TELL)
					say_too_long(evaluation->point->collector);
				break;
			}
			if (FAILS)
				break;
			continue;
		case OP_PUT_TEXT:
			if (!put_string(evaluation, step, A, LIMIT))
				break;
			continue;
		case OP_EXTEND:
			TO = extend_bits(A, step->size, step->flags & A_IS_SIGNED);
			continue;
			/* clang-format off */
		CALCULATED(OP_ADD);
		CALCULATED(OP_SUBTRACT);
		CALCULATED(OP_MULTIPLY);
		CALCULATED(OP_DIVIDE);
		CALCULATED(OP_REMAINDER);
		CALCULATED(OP_SHIFT_LEFT);
		CALCULATED(OP_SHIFT_RIGHT);
		CALCULATED(OP_AND);
		CALCULATED(OP_OR);
		CALCULATED(OP_XOR);
		CALCULATED(OP_EQUAL);
		CALCULATED(OP_LESS);
		/* clang-format on */
		case OP_JUMP:
			break;
		case OP_JUMP_IF_ZERO:
			if (!A)
				break;
			continue;
		case OP_SAVE:
			evaluation->saved->values[step->size] = A;
			evaluation->saved->present |= UINT64_C(1) << step->size;
			continue;
		case OP_RESTORE:
			evaluation->bad_address = 0;
			if (!(evaluation->saved->present >> step->size & 1))
				break;
			TO = evaluation->saved->values[step->size];
			if (step->flags & FOLLOWS_STACK)
				TO = follow_stack(TO);
			continue;
		case OP_PUT_NUMBER:
			put(evaluation, step, A, PUT_WHOLE);
			continue;
		case OP_PASS:
			return true;
		case OP_REJECT:
			return false;
		default:
			registers[0] = step->value;
			if (!take_long_step(evaluation, step, A, B, &TO))
				break;
			continue;
		}
		step += step->jump - 1;
	}
}
