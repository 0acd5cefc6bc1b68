#include "core/flow/reached_code.h"

#include "arch/exits.h"
#include "core/flow/never_returns.h"

#define PIECES_MAX 16
#define STUB_BYTES 16

struct flow {
	const struct module *module;
	struct code_view room; /* up to the next known function */
	bool *is_reached;      /* for each byte at which an instruction starts */
	struct vec pending;    /* of offsets */
	bool is_unknown;  /* it starts in unknown code; only then is the module read for where such functions start */
	bool has_way_out; /* a retpoline has none, since it jumps by a call */
};

static bool is_in_other_function(const struct flow *flow, size_t at)
{
	return at >= flow->room.size ||
	       (at && flow->is_unknown && starts_unknown_function(flow->module, flow->room.address + at));
}

/*
 * Returns false if it cannot tell where the run leads. A call is taken to return unless its callee's name says
 * otherwise, or another function follows it.
 */
static bool follow_run(struct flow *flow, size_t at)
{
	bool follows_call = false;
	struct flow_step step;

	for (; !is_in_other_function(flow, at); at += step.length) {
		size_t target;

		if (flow->is_reached[at])
			return true;
		if (!arch_flow_step(flow->room, at, &step))
			return false;
		flow->is_reached[at] = true;
		target = step.target - flow->room.address;
		if (step.target && !step.calls && is_in_other_function(flow, target))
			flow->has_way_out = true;
		else if (step.target && !step.calls && !vec_append(&flow->pending, &target, sizeof target))
			return false;
		if (!step.falls_through || (step.calls && call_never_returns(flow->module, &step))) {
			flow->has_way_out |= !step.target || step.calls;
			return !step.leads_anywhere;
		}
		/* A call of the next instruction only reads the pc. */
		follows_call = step.is_filler ? follows_call : step.calls && target != at + step.length;
	}
	flow->has_way_out = true;
	return follows_call;
}

static size_t unbroken_size(const struct flow *flow)
{
	struct flow_step step;
	size_t size = 0;

	for (size_t at = 0; arch_flow_step(flow->room, at, &step) && (flow->is_reached[at] || step.is_filler);
	     at += step.length)
		if (flow->is_reached[at])
			size = at + step.length;
	return size;
}

struct reached_code code_reached_from(struct module *module, uintptr_t address)
{
	struct code_view room = code_up_to_next_function(module, address);
	struct reached_code reached = {{room.bytes, 0, address}};
	struct vec marks = {0};
	struct flow flow = {module, room, vec_grow(&marks, room.size + 1),
			    .is_unknown = is_unknown_code(module, address)};

	if (!flow.is_reached)
		return reached;
	reached.is_whole = !flow.is_unknown || unknown_code_load(module);
	reached.is_whole &= follow_run(&flow, 0);
	for (size_t i = 0; i < VEC_COUNT(&flow.pending, size_t); i++)
		reached.is_whole &= follow_run(&flow, *VEC_AT(&flow.pending, size_t, i));
	reached.code.size = unbroken_size(&flow);
	reached.is_whole &= flow.has_way_out;
	vec_free(&flow.pending);
	vec_free(&marks);
	return reached;
}

/* What follows may start with filler of its own, so its start has to be known. */
size_t filler_after_code(const struct module *module, struct code_view code)
{
	struct code_view gap = code_up_to_next_function(module, code.address + code.size - 1);
	struct flow_step step;
	size_t at = 1;

	for (; at < gap.size && !is_referred_to(module, gap.address + at); at += step.length)
		if (!arch_flow_step(gap, at, &step) || !step.is_filler)
			return 0;
	return MIN(at - 1, ARCH_PATCH_MAX);
}

struct pieces {
	struct module *module;
	uintptr_t starts[PIECES_MAX];
	size_t count;
};

static void add_piece(void *context, uintptr_t start)
{
	struct pieces *pieces = context;

	for (size_t i = 0; i < pieces->count; i++)
		if (pieces->starts[i] == start)
			return;
	if (pieces->count < PIECES_MAX && is_unknown_code(pieces->module, start) &&
	    !arch_import_slot(module_text(pieces->module, start, STUB_BYTES)))
		pieces->starts[pieces->count++] = start;
}

/* Each piece is read as if it were called. One that follows the cases of a switch is not, so the search ends there. */
static bool has_reader(struct pieces *pieces)
{
	for (size_t i = 0; i < pieces->count; i++) {
		struct reached_code reached = code_reached_from(pieces->module, pieces->starts[i]);
		size_t count = pieces->count;

		if (arch_scan_function(reached.code, NULL, 0, add_piece, pieces) & FACT_READS_CALLER)
			return true;
		if (!reached.is_whole)
			pieces->count = count;
	}
	return false;
}

bool unknown_code_reads_caller(struct module *module, uintptr_t address)
{
	return has_reader(&(struct pieces){module, {address}, 1});
}

bool jumps_to_unknown_reader(struct module *module, const struct function *function)
{
	struct pieces pieces = {module};

	if (has_guessed_end(function))
		return unknown_code_reads_caller(module, function_start(module, function));
	if (!function->fde)
		arch_scan_function(function_code(module, function), NULL, 0, add_piece, &pieces);
	return has_reader(&pieces);
}
