/*
 * A detour with its own copy of the fast routines, and of handlers that are tiny. Taken branches are most of what a hit
 * costs, and those between a program and its libraries cost more than near ones.
 */
#include "arch/common/detour.h"
#include "arch/common/relocate.h"
#include "disassembler.h"

/* In fast.S. */
extern const struct template
{
	const uint8_t *start, *end;
	const uint8_t *body, *handlers[2]; /* the rooms */
	const uint8_t *leave;
}
bare_template, bare_return_template, light_template, inside_template, light_return_template;

static const struct template *const templates[PATHS] = {
	[PATH_BARE] = &bare_template,
	[PATH_LIGHT] = &light_template,
	[PATH_BARE_RETURN] = &bare_return_template,
	[PATH_LIGHT_RETURN] = &light_return_template,
};

/* A detour does not align the stack for it, which matters only to code that takes the stack's address. */
static bool names_stack(const struct insn *insn)
{
	const cs_insn *decoded = insn->modrm_at ? disassemble(insn->bytes, insn->length, insn->address) : NULL;

	for (size_t i = 0; decoded && i < decoded->detail->x86.op_count; i++) {
		const cs_x86_op *operand = &decoded->detail->x86.operands[i];

		if ((operand->type == X86_OP_REG && operand->reg == X86_REG_RSP) ||
		    (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RSP))
			return true;
	}
	return false;
}

/* It goes only forwards, so it is over at a return that no branch leads past. */
size_t arch_brief_size(struct code_view handler)
{
	uintptr_t furthest = 0;
	struct insn insn;

	for (size_t at = 0; decode(handler, at, &insn) && !insn_is_syscall(&insn) && !names_stack(&insn);
	     at += insn.length) {
		if (insn.flow == FLOW_RETURN && furthest <= insn.address)
			return at + insn.length;
		if ((insn.flow == FLOW_BRANCH || insn.flow == FLOW_JUMP) && insn_target(&insn) > insn.address)
			furthest = MAX(furthest, insn_target(&insn));
		else if (insn.flow != FLOW_NEXT && insn.flow != FLOW_RETURN)
			return 0;
	}
	return 0;
}

/*
 * Each instruction keeps its length, so the branches hold. That leaves no room to turn an early return into a jump. A
 * jump may be a tail call, to a function with probes of its own.
 */
static bool copy_handler(struct code room, const struct brief_handler *handler)
{
	struct code_view code = {handler->bytes, handler->size, handler->address};
	struct insn insn;

	for (size_t at = 0; decode(code, at, &insn) && !relocate_refused(&insn) && insn.flow != FLOW_JUMP;
	     at += insn.length) {
		if (insn.flow == FLOW_RETURN) {
			emit_nops(&room, room.capacity - room.size);
			return !room.error && at + insn.length == code.size;
		}
		emit_copy(&room, &insn);
	}
	return false;
}

static struct code room_at(const struct code *code, size_t offset, size_t size)
{
	return (struct code){.bytes = code->bytes + offset, .capacity = size, .address = code->address + offset};
}

static void fill_handler_room(struct code room, const struct brief_handler *handler)
{
	if (copy_handler(room, handler))
		return;
	/* With cold predictors, a target that has to be loaded would hold the processor up. */
	emit_call_anywhere(&room, handler->address, RDX);
	emit_nops(&room, room.capacity - room.size);
}

/* Each load that waits for another costs dearly when the caches are cold, as after a system call. */
static void fill_in_thread(const struct code *code, size_t start)
{
	static const int32_t placeholder = THREAD_PLACEHOLDER;
	uint8_t *at = code->bytes + start, *end = code->bytes + code->size;

	while ((at = memmem(at, end - at, &placeholder, sizeof placeholder)))
		at = mempcpy(at, &thread_offset, sizeof thread_offset);
}

static void emit_constants(struct code *code, const struct brief_handler handlers[2])
{
	uintptr_t stubs = return_pool_start();
	uint64_t constants[C_SIZE / 8] = {
		[C_BUCKETS / 8] = (uintptr_t)return_buckets,
		[C_STUBS / 8] = stubs,
		[C_SLOTS / 8] = stubs + (uintptr_t)POOL_SIZE,
		[C_RESUME_AND_RETURN / 8] = (uintptr_t)resume_and_return,
		[C_LEAVE_GENERAL / 8] = (uintptr_t)leave_general,
	};

	for (size_t i = 0; i < 2; i++) {
		constants[C_HANDLERS / 8 + i] = handlers[i].address;
		memcpy(&constants[C_FIRST_WORDS / 8 + i], handlers[i].bytes, sizeof *constants);
	}
	emit_bytes(code, constants, sizeof constants);
}

void emit_inline(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	const struct template *template = request->inline_path == PATH_LIGHT && !request->entry
						  ? &inside_template
						  : templates[request->inline_path];
	struct code body;
	size_t start;

	emit_prologue(code, request);
	emit_address(code, RAX, (uintptr_t)request->site);
	start = code->size;
	emit_bytes(code, template->start, template->end - template->start);
	fill_in_thread(code, start);
	emit_constants(code, request->handlers);
	if (code->error)
		return;
	for (size_t i = 0; i < 2 && template->handlers[i]; i++)
		fill_handler_room(room_at(code, start + (template->handlers[i] - template->start), HANDLER_ROOM_SIZE),
				  &request->handlers[i]);
	layout->leave = template->leave ? start + (template->leave - template->start) : 0;
	layout->resume = start + (template->body - template->start);
	body = room_at(code, 0, layout->resume + BODY_ROOM_SIZE);
	body.size = layout->resume;
	emit_move_sp(&body, EXIT_DEPTH);
	emit_body(&body, request, layout);
	code->error = body.error;
}
