#include "language/emit.h"

#include "base/util.h"

#define STEPS_MAX 8192
#define TOO_LARGE "the expressions are too large"

enum program { ENTRY, RETURN };

/* Where a node's steps go. */
struct goal {
	enum program program;
	unsigned to;
	uint16_t if_null;
	unsigned flags;	 /* for its last step */
	bool is_address; /* it is read through, or meets another pointer */
};

static uint16_t new_label(struct emitter *emitter)
{
	if (VEC_COUNT(&emitter->labels, uint32_t) == UINT16_MAX || !VEC_PUSH(&emitter->labels, uint32_t))
		emitter->failure = TOO_LARGE;
	return VEC_COUNT(&emitter->labels, uint32_t);
}

static void place_label(struct emitter *emitter, enum program program, uint16_t label)
{
	if (!emitter->failure)
		*VEC_AT(&emitter->labels, uint32_t, label - 1) = VEC_COUNT(&emitter->steps[program], struct step);
}

static void note_needs(struct question *head, const struct step *step)
{
	enum operation operation = step->operation;

	head->needs_full_path |= operation_needs_full_path(operation);
	head->reads_memory |=
		operation == OP_LOAD || operation == OP_MATCH || operation == OP_PUT_TEXT || operation == OP_GO_TEXT;
	head->reads_clock |= operation == OP_DURATION;
	head->reads_call |= operation_reads_call(operation) || step->flags & A_IS_ARGUMENT;
	head->reads_errno |= operation == OP_ERRNO;
	head->reads_ids |= operation == OP_PID || operation == OP_TID || operation == OP_THREAD_NAME;
	head->names_code |= operation == OP_FUNCTION_NAME || operation == OP_IS_FROM;
	if (operation == OP_PUT_NUMBER || operation == OP_PUT_TEXT)
		head->event_bytes += sizeof(struct put_value) + (operation == OP_PUT_TEXT ? TEXT_BYTES_MAX + 16 : 0);
}

static void add(struct emitter *emitter, enum program program, struct step step)
{
	note_needs(&emitter->head, &step);
	if (VEC_COUNT(&emitter->steps[program], struct step) == STEPS_MAX ||
	    !vec_append(&emitter->steps[program], &step, sizeof step))
		emitter->failure = TOO_LARGE;
}

static uint64_t add_pattern(struct emitter *emitter, const struct text_pattern *pattern)
{
	size_t at = emitter->patterns.size, size = sizeof *pattern + pattern->size * sizeof *pattern->items;
	void *room = vec_grow(&emitter->patterns, align_up(size, sizeof(uint64_t)));

	if (room)
		memcpy(room, pattern, size);
	else
		emitter->failure = TOO_LARGE;
	return at;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by REGISTERS_MAX and STEPS_MAX */
static void compute(struct emitter *emitter, const struct node *node, struct goal goal);

static unsigned save_at_entry(struct emitter *emitter, const struct node *node)
{
	unsigned slot = 0;
	uint16_t after;

	while (slot < emitter->head.saved_count && emitter->saved[slot] != node)
		slot++;
	if (slot == SAVED_MAX)
		emitter->failure = "at most 24 values can be kept from the entry for the return";
	if (slot < emitter->head.saved_count || emitter->failure)
		return slot;
	emitter->saved[emitter->head.saved_count++] = node;
	after = new_label(emitter);
	compute(emitter, node, (struct goal){ENTRY, 1, after});
	add(emitter, ENTRY, (struct step){OP_SAVE, .a = 1, .size = slot});
	place_label(emitter, ENTRY, after);
	return slot;
}

static void compute_choice(struct emitter *emitter, const struct node *node, struct goal goal)
{
	uint16_t otherwise = new_label(emitter), end = new_label(emitter);

	if (node->operation == OP_SELECT) {
		compute(emitter, node->a, (struct goal){goal.program, goal.to, goal.if_null, goal.flags});
		add(emitter, goal.program, (struct step){OP_JUMP_IF_ZERO, .a = goal.to, .jump = otherwise});
		compute(emitter, node->b, goal);
	} else {
		compute(emitter, node->a,
			(struct goal){goal.program, goal.to, otherwise, .is_address = goal.is_address});
	}
	add(emitter, goal.program, (struct step){OP_JUMP, .jump = end});
	place_label(emitter, goal.program, otherwise);
	compute(emitter, node->operation == OP_SELECT ? node->c : node->b, goal);
	place_label(emitter, goal.program, end);
}

static bool is_restored(const struct node *node, enum program program)
{
	return program == RETURN && node->moment == MOMENT_ENTRY;
}

static bool is_signed_load(const struct node *node, enum program program)
{
	return node->operation == OP_EXTEND && node->flags & A_IS_SIGNED && node->a->operation == OP_LOAD &&
	       node->size == 8 * node->a->size && !is_restored(node->a, program);
}

static void compute_operation(struct emitter *emitter, const struct node *node, struct goal goal)
{
	struct step step = {node->operation,	      goal.to,	    goal.to,	goal.to + 1, node->size,
			    node->flags | goal.flags, goal.if_null, node->value};
	bool reads_text = node->operation == OP_MATCH || node->operation == OP_PUT_TEXT;
	bool are_addresses = node->flags & FOLLOWS_STACK || node->operation == OP_GO_TEXT ||
			     (goal.is_address && node->operation >= OP_ADD && node->operation <= OP_XOR);
	bool reads_a = reads_text || node->operation == OP_LOAD;
	const struct node *a = node->a, *b = node->b;

	if (reads_text && node->flags & ENDS_AT_NUL && node_is_constant(b) && b->value > TEXT_BYTES_MAX) {
		step.flags |= HAS_NO_LIMIT;
		b = NULL;
	} else if (b && !reads_text && node_is_constant(b)) {
		step.b = 0;
		step.value = b->value;
		b = NULL;
	} else if (b && !reads_text && node_is_constant(a)) {
		step.a = 0;
		step.value = a->value;
		a = NULL;
	}
	if (a && a->operation == OP_ARGUMENT && !is_restored(a, goal.program)) {
		step.flags |= A_IS_ARGUMENT;
		step.a = a->value;
	} else if (a) {
		compute(emitter, a,
			(struct goal){goal.program, goal.to, goal.if_null, .is_address = reads_a || are_addresses});
	}
	if (b)
		compute(emitter, b,
			(struct goal){goal.program, goal.to + 1, goal.if_null, .is_address = are_addresses});
	if (node->operation == OP_MATCH)
		step.value = add_pattern(emitter, (const struct text_pattern *)node->value);
	add(emitter, goal.program, step);
}

static void compute(struct emitter *emitter, const struct node *node, struct goal goal)
{
	/* The end of a pair is no longer in the call that kept the value. */
	unsigned follows = goal.is_address && !emitter->head.pair_end_at ? FOLLOWS_STACK : 0;

	if (goal.to + 1 >= REGISTERS_MAX)
		emitter->failure = TOO_LARGE;
	if (emitter->failure)
		return;
	if (is_restored(node, goal.program))
		add(emitter, RETURN,
		    (struct step){OP_RESTORE, goal.to, .size = save_at_entry(emitter, node), .flags = follows,
				  .jump = goal.if_null});
	else if (node->operation == OP_SELECT || node->operation == OP_OR_ELSE)
		compute_choice(emitter, node, goal);
	else if (is_signed_load(node, goal.program))
		compute_operation(emitter, node->a, (struct goal){goal.program, goal.to, goal.if_null, EXTENDS_SIGN});
	else
		compute_operation(emitter, node, goal);
}

static bool is_zero(const struct node *node)
{
	return node_is_constant(node) && !node->value;
}

/* Tests those parts of a row of && that belong to this program. */
static void test(struct emitter *emitter, const struct node *truth, enum program program, uint16_t if_false)
{
	if (truth->operation == OP_SELECT && is_zero(truth->c)) {
		test(emitter, truth->a, program, if_false);
		test(emitter, truth->b, program, if_false);
	} else if (truth->operation == OP_OR_ELSE && is_zero(truth->b)) {
		test(emitter, truth->a, program, if_false);
	} else if ((truth->moment == MOMENT_RETURN) == (program == RETURN)) {
		bool compares = truth->operation >= OP_EQUAL && truth->operation <= OP_MATCH;

		compute(emitter, truth, (struct goal){program, 1, if_false, compares ? MUST_HOLD : 0});
		if (!compares)
			add(emitter, program, (struct step){OP_JUMP_IF_ZERO, .a = 1, .jump = if_false});
		emitter->head.decides_at_return |= program == RETURN;
	}
}
/* NOLINTEND(misc-no-recursion) */

/* A jump to label 0 rejects the call. */
void emit_filter(struct emitter *emitter, const struct node *truth)
{
	test(emitter, truth, ENTRY, 0);
	test(emitter, truth, RETURN, 0);
	emitter->head.needs_return |= emitter->head.decides_at_return;
}

void emit_put(struct emitter *emitter, const struct node *put, bool shows_bad)
{
	enum program program = put->moment == MOMENT_RETURN ? RETURN : ENTRY;
	uint16_t if_null, end;

	if (put == node_null())
		return;
	if_null = new_label(emitter);
	end = new_label(emitter);
	compute(emitter, put, (struct goal){program, 1, if_null});
	if (shows_bad && put->may_be_null)
		add(emitter, program, (struct step){OP_JUMP, .jump = end});
	place_label(emitter, program, if_null);
	if (shows_bad && put->may_be_null)
		add(emitter, program, (struct step){OP_PUT_BAD, .value = put->value});
	place_label(emitter, program, end);
}

void emit_put_either(struct emitter *emitter, const struct node *first, const struct node *second)
{
	enum program program = second->moment == MOMENT_RETURN ? RETURN : ENTRY;
	uint16_t if_null = new_label(emitter), end = new_label(emitter);

	compute(emitter, first, (struct goal){program, 1, if_null});
	add(emitter, program, (struct step){OP_JUMP, .jump = end});
	place_label(emitter, program, if_null);
	compute(emitter, second, (struct goal){program, 1, end});
	place_label(emitter, program, end);
}

unsigned emit_keep(struct emitter *emitter, const struct node *number)
{
	unsigned slot = emitter->head.saved_count;
	uint16_t after;

	if (number->moment != MOMENT_RETURN || slot == SAVED_MAX)
		return save_at_entry(emitter, number);
	emitter->head.saved_count++;
	after = new_label(emitter);
	compute(emitter, number, (struct goal){RETURN, 1, after});
	add(emitter, RETURN, (struct step){OP_SAVE, .a = 1, .size = slot});
	place_label(emitter, RETURN, after);
	return slot;
}

void emit_pair_end(struct emitter *emitter)
{
	add(emitter, RETURN, (struct step){OP_PASS});
	emitter->head.pair_end_at = VEC_COUNT(&emitter->steps[RETURN], struct step);
}

static struct step *copy_program(const struct emitter *emitter, enum program program, struct step *to,
				 size_t patterns_at)
{
	size_t count = VEC_COUNT(&emitter->steps[program], struct step);

	for (size_t i = 0; i < count; i++) {
		to[i] = *VEC_AT(&emitter->steps[program], struct step, i);
		to[i].jump = (to[i].jump ? *VEC_AT(&emitter->labels, uint32_t, to[i].jump - 1) : count - 1) - i;
		to[i].value += to[i].operation == OP_MATCH ? patterns_at : 0;
	}
	return to + count;
}

struct question *emit_finish(struct emitter *emitter)
{
	struct question *question = NULL;
	size_t patterns_at;

	for (enum program program = ENTRY; program <= RETURN; program++) {
		add(emitter, program, (struct step){OP_PASS});
		add(emitter, program, (struct step){OP_REJECT});
	}
	patterns_at = sizeof *question + emitter->steps[ENTRY].size + emitter->steps[RETURN].size;
	if (!emitter->failure)
		question = nodes_allocate(patterns_at + emitter->patterns.size);
	if (question) {
		memcpy(question, &emitter->head, sizeof *question);
		question->size = patterns_at + emitter->patterns.size;
		question->return_at = VEC_COUNT(&emitter->steps[ENTRY], struct step);
		question->pair_end_at += question->return_at;
		question->event_bytes += emitter->patterns.size ? TEXT_BYTES_MAX + 16 : 0;
		copy_program(emitter, RETURN, copy_program(emitter, ENTRY, (struct step *)(question + 1), patterns_at),
			     patterns_at);
		if (emitter->patterns.size)
			memcpy((char *)question + patterns_at, emitter->patterns.data, emitter->patterns.size);
	} else if (!emitter->failure) {
		emitter->failure = "out of memory";
	}
	vec_free(&emitter->steps[ENTRY]);
	vec_free(&emitter->steps[RETURN]);
	vec_free(&emitter->labels);
	vec_free(&emitter->patterns);
	return question;
}
