#include "source/go/calls.h"

#include <ctype.h>

#include "arch/calls.h"
#include "core/modules/module_file.h"
#include "source/go/names.h"
#include "source/values/registers.h"

#define WORD sizeof(uint64_t)
#define NESTING_MAX 32
#define VISITS_MAX 4096
#define PARAMETERS_MAX 256
#define TEXT_BYTES 200

/* What the values before have used up. */
struct assignment {
	unsigned integers, floats;
	uint64_t stack;
	enum moment moment;
	bool has_registers;
	unsigned visits;
};

static const struct node *integer_register(unsigned number, enum moment moment)
{
	if (number >= go_convention.integer_count)
		return node_null();
	if (!number && moment == MOMENT_RETURN)
		return node_leaf(OP_RESULT, 0, 0, moment);
	return node_leaf(OP_GO_REGISTER, go_convention.integer_places[number], 0, moment);
}

static const struct node *stack_address(uint64_t offset, enum moment moment)
{
	return node_offset(node_leaf(OP_STACK_ARGUMENTS, 0, 0, moment), (int64_t)(go_convention.stack_offset + offset));
}

/* Lets the last piece take in the padding up to there. */
static void pad_to(struct location *location, uint64_t offset)
{
	for (size_t i = 0; i < location->count; i++)
		offset -= MIN(offset, location->pieces[i].size);
	if (location->count)
		location->pieces[location->count - 1].size += offset;
}

/* NOLINTBEGIN(misc-no-recursion): NESTING_MAX deep */
/* Returns 0 if the type is not known. */
static uint64_t alignment_of(const struct type *type, int depth, unsigned *visits)
{
	uint64_t alignment = 1;

	if (depth == NESTING_MAX || ++*visits > VISITS_MAX || type_complete(type)->kind == TYPE_OPAQUE)
		return 0;
	if (type->kind == TYPE_ARRAY)
		return alignment_of(type->target, depth + 1, visits);
	if (type->kind != TYPE_STRUCT)
		return type->size <= WORD ? type->size : 0;
	for (size_t i = 0; i < type->count && alignment && alignment < WORD; i++) {
		uint64_t inner = alignment_of(type->members[i].type, depth + 1, visits);

		alignment = inner ? MAX(alignment, inner) : 0;
	}
	return alignment;
}

/* Each scalar takes a register of its own. Returns false if the value goes on the stack instead. */
static bool assign_registers(struct assignment *state, const struct type *type, uint64_t offset, int depth,
			     struct location *location)
{
	if (depth == NESTING_MAX || ++state->visits > VISITS_MAX)
		return false;
	switch (type_complete(type)->kind) {
	case TYPE_ARRAY:
		return !type->size || (type->size == type_complete(type->target)->size &&
				       assign_registers(state, type->target, offset, depth + 1, location));
	case TYPE_STRUCT:
		for (const struct member *it = type->members; it != type->members + type->count; it++)
			if (!assign_registers(state, it->type, offset + it->bit_offset / 8, depth + 1, location))
				return false;
		return true;
	case TYPE_FLOAT:
		pad_to(location, offset);
		location_add_register(location, go_convention.first_float + state->floats, type->size, state->moment);
		return ++state->floats <= go_convention.float_count;
	default:
		pad_to(location, offset);
		location_add(location,
			     (struct piece){type->size, false, integer_register(state->integers, state->moment)});
		return ++state->integers <= go_convention.integer_count;
	}
}
/* NOLINTEND(misc-no-recursion) */

/* Where a value lies in the space that the caller reserves. One in registers has a place there to be spilled to. */
struct slot {
	uint64_t offset, size, alignment;
	bool is_in_registers;
};

/* The slot has no alignment if the type is not known, and then nothing after it can be placed. */
static struct slot assign(struct assignment *state, const struct type *type, struct location *location)
{
	struct slot slot = {0, type_complete(type)->size, alignment_of(type, 0, &(unsigned){0})};
	struct assignment after = *state;

	location->count = 0;
	if (!slot.alignment)
		return slot;
	slot.is_in_registers = state->has_registers && slot.size && assign_registers(&after, type, 0, 0, location);
	if (slot.is_in_registers) {
		after.visits = 0;
		*state = after;
		return slot;
	}
	slot.offset = align_up(state->stack, slot.alignment);
	state->stack = slot.offset + slot.size;
	*location = (struct location){1, {{slot.size, true, stack_address(slot.offset, state->moment)}}};
	return slot;
}

static bool assign_results(struct assignment *state, struct variable *result)
{
	const struct type *type = result->type;
	bool is_tuple = type->passing == PASS_EACH_MEMBER;

	result->location.count = 0;
	for (size_t i = 0; i < (is_tuple ? type->count : type->kind != TYPE_VOID); i++) {
		struct location part;

		if (!assign(state, is_tuple ? type->members[i].type : type, &part).alignment)
			return false;
		pad_to(&result->location, is_tuple ? type->members[i].bit_offset / 8 : 0);
		for (size_t j = 0; j < part.count; j++)
			location_add(&result->location, part.pieces[j]);
	}
	return true;
}

/* A traceback leaves out the first parameter of any function with a bracket in its name. */
static size_t first_described(const struct go_call *call)
{
	return strchr(call->function.name, '[') != NULL;
}

static bool fits_table(const struct go_call *call, struct slot *slots, size_t count, uint64_t size)
{
	struct go_words words;

	for (struct slot *slot = slots; slot < slots + count; slot++) {
		if (slot->is_in_registers) {
			slot->offset = align_up(size, slot->alignment);
			size = slot->offset + slot->size;
		}
	}
	if (!go_parameter_words(&call->module->go, &call->function, &words))
		words.count = 0;
	for (size_t i = 0; i < words.count; i++) {
		size_t parameter = words.words[i].parameter + first_described(call);

		if (parameter >= count || words.words[i].offset - slots[parameter].offset >= slots[parameter].size)
			return false;
	}
	return align_up(size, WORD) == align_up(call->function.args_size, WORD);
}

static void forget_stack(struct location *location)
{
	for (size_t i = 0; i < location->count; i++)
		if (location->pieces[i].in_memory)
			location->pieces[i] = (struct piece){location->pieces[i].size, false, node_null()};
}

bool go_place_call(const struct go_call *call, struct variable *parameters, size_t count, struct variable *result)
{
	struct assignment state = {.moment = MOMENT_ENTRY, .has_registers = call->abi == GO_ABI_REGISTERS};
	struct slot slots[PARAMETERS_MAX + 1];
	bool is_known = call->abi != GO_ABI_UNKNOWN && count <= PARAMETERS_MAX, fits;
	size_t used = 0;

	for (size_t i = 0; i <= count; i++) {
		if (is_known && (int)i == call->dictionary)
			slots[used++] = assign(&state, type_named("ptr"), &(struct location){0});
		if (i < count)
			parameters[i].location.count = 0;
		if (is_known && i < count) {
			slots[used] = assign(&state, parameters[i].type, &parameters[i].location);
			is_known = slots[used++].alignment;
		}
	}
	state = (struct assignment){0, 0, align_up(state.stack, WORD), MOMENT_RETURN, state.has_registers};
	is_known &= assign_results(&state, result);
	fits = is_known && fits_table(call, slots, used, align_up(state.stack, WORD));
	if (!fits)
		forget_stack(&result->location);
	if (call->abi == GO_ABI_UNKNOWN)
		result->location.count = 0;
	return fits;
}

static void place(const struct convention *convention, struct variable *parameters, size_t count,
		  struct variable *result)
{
	go_place_call((const struct go_call *)convention, parameters, count, result);
}

struct survey {
	bool has_floats;
	bool may_spoil_result; /* leave bits in its register that are no part of it */
};

static struct survey survey_code(const struct go_call *call)
{
	struct code_view code =
		module_text(call->module, call->function.start, call->function.end - call->function.start);
	struct survey survey = {0};
	bool is_spoilt = false;

	for (size_t at = 0, length; at < code.size; at += MAX(length, 1)) {
		char text[TEXT_BYTES];
		unsigned effects;

		length = arch_disassemble((struct code_view){code.bytes + at, code.size - at, code.address + at}, text,
					  sizeof text);
		effects = arch_go_effects(text);
		survey.has_floats |= effects & GO_USES_FIRST_FLOAT;
		is_spoilt = effects & GO_SPOILS_RESULT || (is_spoilt && !(effects & GO_SETS_RESULT));
		survey.may_spoil_result |= is_spoilt && effects & GO_RETURNS;
	}
	return survey;
}

/* The size of what lies in the register or slot of this place among the integers; 0 for nothing, and -1 if unknown. */
static int word_size(const struct go_call *call, unsigned place)
{
	const struct go_function *function = &call->function;
	struct go_words words;
	bool all_alike = true;

	if (!go_parameter_words(&call->module->go, function, &words))
		return function->args_size ? -1 : 0;
	if (first_described(call) && call->dictionary < 0)
		return -1;
	if (first_described(call) && !place--)
		return WORD;
	if (place >= words.count && !words.is_cut)
		return 0;
	for (size_t i = place; i < words.count; i++)
		all_alike &= words.words[i].size == words.words[place].size;
	/* The table does not tell floats from integers, and those take other registers. */
	if (place >= words.count || ((!all_alike || words.is_cut) && survey_code(call).has_floats))
		return -1;
	return words.words[place].size;
}

/* On the stack, small values share a word. */
static struct piece word_place(const struct go_call *call, unsigned place)
{
	unsigned in_registers = call->abi == GO_ABI_REGISTERS ? go_convention.integer_count : 0;
	struct go_words words;

	if (place < in_registers)
		return (struct piece){WORD, false, integer_register(place, MOMENT_ENTRY)};
	if (!in_registers && go_parameter_words(&call->module->go, &call->function, &words) && place < words.count)
		return (struct piece){WORD, true, stack_address(words.words[place].offset, MOMENT_ENTRY)};
	if ((int64_t)((place - in_registers) * WORD) >= call->function.args_size)
		return (struct piece){WORD, false, node_null()};
	return (struct piece){WORD, true, stack_address((place - in_registers) * WORD, MOMENT_ENTRY)};
}

/* The bits above a small value may be anything, and its sign is not known. */
static struct value with_size(struct value word, int size)
{
	const struct node *bits;

	if (size < 0 || size == WORD) {
		word.type = type_named(size < 0 ? "x64" : "s64");
		return word;
	}
	bits = size ? node_extend(value_read(&word, MOMENT_ENTRY), 8 * size, false) : node_null();
	if (size && size < (int)sizeof(uint32_t))
		bits = node_select(node_binary(OP_SHIFT_RIGHT, bits, node_constant(8 * size - 1), 0),
				   node_leaf(OP_AMBIGUOUS, 0, 0, MOMENT_ENTRY), bits);
	return value_computed(&untyped_type, bits);
}

static struct value argument(const struct convention *convention, unsigned number, bool wants_type)
{
	const struct go_call *call = (const struct go_call *)convention;
	unsigned place = number + (call->dictionary >= 0 && (int)number >= call->dictionary);
	struct value word = {
		&untyped_type, {2, {word_place(call, place), word_place(call, place + 1)}}, .is_callers = true};

	/* The dictionary follows a receiver of unknown size. */
	if (call->abi == GO_ABI_UNKNOWN || (number && call->dictionary > 0 && !strstr(call->function.name, ".(*")))
		return (struct value){&untyped_type};
	return wants_type ? with_size(word, place < go_convention.integer_count || call->abi == GO_ABI_STACK
						    ? word_size(call, place)
						    : -1)
			  : word;
}

static struct value first_result(const struct convention *convention)
{
	const struct go_call *call = (const struct go_call *)convention;

	if (call->abi != GO_ABI_REGISTERS)
		return (struct value){&untyped_type};
	return value_computed(survey_code(call).may_spoil_result ? type_named("x64") : &untyped_type,
			      integer_register(0, MOMENT_RETURN));
}

/* Only the runtime and its like may write assembly for the register convention, and only a symbol then says which. */
static enum go_abi abi_of(const struct module *module, const struct go_function *function)
{
	static const char *const privileged[] = {"runtime.", "runtime/", "reflect.", "internal/", "syscall."};
	const struct symbol_table *table = &module->file.symtab;
	bool is_privileged = !strchr(function->name, '.');

	if (!(function->flags & GO_ASSEMBLY))
		return strstr(function->name, "._Cfunc_") || strstr(function->name, "._C2func_") ||
				       strstr(function->name, "._cgo_cmalloc")
			       ? GO_ABI_STACK
			       : GO_ABI_REGISTERS;
	for (size_t i = 0; i < COUNT_OF(privileged); i++)
		is_privileged |= starts_with(function->name, privileged[i]);
	if (!is_privileged)
		return GO_ABI_STACK;
	for (size_t i = 0; i < table->count; i++) {
		const Elf64_Sym *symbol = &table->symbols[i];

		if (module->bias + symbol->st_value == function->start && symbol->st_size &&
		    strchr(function->name, '.'))
			return strstr(symbol_name(table, symbol), ".abi0") ? GO_ABI_STACK : GO_ABI_REGISTERS;
	}
	return GO_ABI_UNKNOWN;
}

static bool is_closure(const char *part)
{
	static const char *const kinds[] = {".func", ".gowrap", ".deferwrap"};

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (starts_with(part, kinds[i]) && isdigit((unsigned char)part[strlen(kinds[i])]))
			return true;
	return *part != '.' || strpbrk(part + 1, ".-");
}

/* Since Go 1.20 it follows a method's receiver. A closure has it among its variables. */
static int dictionary_of(const struct go_table *table, const struct go_function *function)
{
	const char *close = strrchr(function->name, ']');

	if (!close || !go_type_arguments(function->name) || function->is_wrapper)
		return -1;
	if (!close[1])
		return 0;
	return is_closure(close + 1 + (close[1] == ')')) ? -1 : table->has_first_lines;
}

const struct go_call *go_call_at(struct module *module, uintptr_t address)
{
	struct go_function function;
	struct go_call *call;

	if (!module || !go_function_at(&module->go, address, &function) || !(call = nodes_allocate(sizeof *call)))
		return NULL;
	*call = (struct go_call){{place, argument, first_result},
				 module,
				 function,
				 abi_of(module, &function),
				 dictionary_of(&module->go, &function)};
	return call;
}
