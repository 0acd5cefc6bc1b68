#include "cli/ptrace/remote_stack.h"

#include <libunwind-ptrace.h>
#include <sys/mman.h>

#include "arch/arch.h"
#include "base/util.h"

#define BLOCK_BYTES 1024
#define BLOCKS 64

#define DW_EH_PE_udata4 0x03
#define DW_EH_PE_sdata4 0x0b
#define DW_EH_PE_datarel 0x30
#define DW_EH_PE_FORMAT 0x0f

/* libunwind exports this for those who find the tables themselves, but no header of its declares it. */
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t unwinder, unw_word_t pc, unw_dyn_info_t *table, unw_proc_info_t *function,
			int needs_rules, void *ptrace_state);

/* As every linker writes it. Pairs of 32-bit offsets follow. */
struct eh_frame_hdr {
	uint8_t version, pointer_encoding, count_encoding, table_encoding;
	int32_t eh_frame;
	uint32_t count;
};

/* The accessors' own argument belongs to libunwind-ptrace. */
static struct {
	unw_addr_space_t unwinder;
	struct address_space *space;
	const struct tracee *tracee; /* or NULL, and then `sleeper` */
	const struct remote_syscall *sleeper;
	struct remote_stack *stack;
	bool lacks_something;
	uintptr_t block_at[BLOCKS]; /* what `blocks` holds: libunwind asks for a word at a time */
	uint8_t blocks[BLOCKS][BLOCK_BYTES];
} walk;

static int find_proc_info(unw_addr_space_t unwinder, unw_word_t pc, unw_proc_info_t *function, int needs_rules,
			  void *ptrace_state)
{
	const struct remote_module *module = space_module(walk.space, pc);
	unw_dyn_info_t table = {.format = UNW_INFO_FORMAT_REMOTE_TABLE};
	struct eh_frame_hdr header;

	if (!module || !module->eh_frame_hdr || !space_read(walk.space, module->eh_frame_hdr, &header, sizeof header) ||
	    header.version != 1 || (header.pointer_encoding & DW_EH_PE_FORMAT) != DW_EH_PE_sdata4 ||
	    header.count_encoding != DW_EH_PE_udata4 || header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    pc >= module->end)
		return -UNW_ENOINFO;
	table.start_ip = module->start;
	table.end_ip = module->end;
	table.u.rti.segbase = module->eh_frame_hdr;
	table.u.rti.table_data = module->eh_frame_hdr + sizeof header;
	table.u.rti.table_len = header.count;
	return search_unwind_table(unwinder, pc, &table, function, needs_rules, ptrace_state);
}

/* A return probe replaces a return address by its stub's, and keeps the real one in the stub's slot. */
uintptr_t past_return_stub(const struct address_space *space, uintptr_t word)
{
	uint8_t expected[ARCH_STUB_SIZE], found[ARCH_STUB_RETURN + 4];
	uintptr_t stub = word - ARCH_STUB_RETURN, caller;
	const struct mapping *mapping = stub % ARCH_STUB_SIZE ? NULL : maps_find(&space->maps, stub);

	if (!mapping || !(mapping->protection & PROT_EXEC) || !space_read(space, stub, found, sizeof found))
		return word;
	arch_write_stub(expected, stub % RETURN_POOL_ALIGN);
	return memcmp(found, expected, sizeof found) == 0 &&
			       space_read(space, stub + POOL_SIZE + SLOT_CALLER, &caller, sizeof caller) && caller
		       ? caller
		       : word;
}

static bool read_word(uintptr_t address, unw_word_t *word)
{
	uintptr_t start = align_down(address, BLOCK_BYTES);
	size_t index = start / BLOCK_BYTES % BLOCKS;

	if (!start || address % sizeof *word)
		return space_read(walk.space, address, word, sizeof *word);
	if (walk.block_at[index] != start)
		walk.block_at[index] = space_read(walk.space, start, walk.blocks[index], BLOCK_BYTES) ? start : 0;
	memcpy(word, walk.blocks[index] + (address - start), sizeof *word);
	return walk.block_at[index];
}

static int access_mem(unw_addr_space_t unwinder, unw_word_t address, unw_word_t *word, int writes, void *ptrace_state)
{
	unw_word_t found;

	(void)unwinder;
	(void)ptrace_state;
	if (writes || !read_word(address, &found)) {
		walk.lacks_something = true;
		return -UNW_EINVAL;
	}
	*word = past_return_stub(walk.space, found);
	if (*word != found && walk.stack->on_stub)
		walk.stack->on_stub(address, found, *word, walk.stack->context);
	return 0;
}

/* To start, libunwind asks for the stack pointer and the pc. */
static int access_sleepers_reg(unw_regnum_t number, unw_word_t *word)
{
	*word = number == UNW_REG_SP ? walk.sleeper->sp : walk.sleeper->pc;
	if (number == UNW_REG_SP || !walk.stack->count)
		return 0;
	walk.lacks_something = true;
	return -UNW_EBADREG;
}

/* libunwind-ptrace's own reads by PTRACE_PEEKUSER, which not every kernel port has. */
static int access_reg(unw_addr_space_t unwinder, unw_regnum_t number, unw_word_t *word, int writes, void *ptrace_state)
{
	const uint64_t *saved = walk.tracee ? arch_remote_register(&walk.tracee->registers, number) : NULL;

	if (writes)
		return -UNW_EREADONLYREG;
	if (!walk.tracee)
		return access_sleepers_reg(number, word);
	/* On aarch64, UNW_REG_IP is the number of the link register. */
	if (saved)
		*word = past_return_stub(walk.space, *saved);
	else if (number == UNW_REG_IP)
		*word = tracee_pc(walk.tracee);
	else
		return _UPT_access_reg(unwinder, number, word, false, ptrace_state);
	return 0;
}

static int get_dyn_info_list_addr(unw_addr_space_t unwinder, unw_word_t *address, void *ptrace_state)
{
	(void)unwinder;
	(void)address;
	(void)ptrace_state;
	return -UNW_ENOINFO;
}

/* Every accessor of libunwind-ptrace's that would open a file is replaced. */
static unw_addr_space_t create_unwinder(void)
{
	unw_accessors_t accessors = _UPT_accessors;

	accessors.find_proc_info = find_proc_info;
	accessors.get_dyn_info_list_addr = get_dyn_info_list_addr;
	accessors.get_proc_name = NULL;
	accessors.access_mem = access_mem;
	accessors.access_reg = access_reg;
	/* Some of libunwind 1.6's ports refuse any byte order but 0, the default. */
	return unw_create_addr_space(&accessors, 0);
}

/* For a return address that no table covers. In libc, that is how some ports of clone() and makecontext() end a stack.
 */
static bool starts_a_stack(uintptr_t pc)
{
	const struct remote_module *module = space_module(walk.space, pc);

	return module && module->is_libc && module->eh_frame_hdr;
}

bool is_signal_return_at(const struct address_space *space, uintptr_t pc)
{
	uint8_t code[SIGNAL_RETURN_MAX];

	return space_read(space, pc, code, sizeof code) && arch_is_signal_return(code);
}

/* libunwind knows a signal's frame by its code. What the signal interrupted may be a function's first instruction. */
static bool can_leave_last_frame(unw_addr_space_t unwinder, void *ptrace_state, const struct remote_stack *stack)
{
	uintptr_t pc = stack->frames[stack->count - 1];
	unw_proc_info_t function;

	if (!find_proc_info(unwinder, stack->count > 1 ? pc - 1 : pc, &function, false, ptrace_state))
		return true;
	return stack->count > 1 && (is_signal_return_at(walk.space, pc) ||
				    (is_signal_return_at(walk.space, stack->frames[stack->count - 2]) &&
				     !find_proc_info(unwinder, pc, &function, false, ptrace_state)));
}

/* Without a table libunwind would guess, so the walk ends there. */
static void follow_frames(unw_addr_space_t unwinder, void *ptrace_state, struct remote_stack *stack)
{
	unw_cursor_t cursor;
	unw_word_t pc, sp;
	int stepped = unw_init_remote(&cursor, unwinder, ptrace_state) ? -1 : 1;

	while (stepped > 0 && stack->count < REMOTE_FRAMES_MAX && unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0) {
		if (!pc) {
			stepped = 0;
			break;
		}
		if (!walk.lacks_something && unw_get_reg(&cursor, UNW_REG_SP, &sp) == 0)
			stack->last_sp = sp;
		if (!stack->count)
			stack->sp = stack->last_sp;
		stack->frames[stack->count++] = pc;
		if (!can_leave_last_frame(unwinder, ptrace_state, stack)) {
			stepped = stack->count > 1 && starts_a_stack(pc) ? 0 : -1;
			break;
		}
		stepped = unw_step(&cursor);
	}
	stack->complete = !stepped;
	stack->is_certain = stack->complete && stack->count > 1 && !walk.lacks_something;
}

void prepare_to_unwind(void)
{
	if (walk.unwinder)
		return;
	walk.unwinder = create_unwinder();
	/* What it kept would be wrong once the process has loaded or unloaded a library. */
	if (walk.unwinder)
		unw_set_caching_policy(walk.unwinder, UNW_CACHE_NONE);
}

static void unwind(struct address_space *space, pid_t tid, struct remote_stack *stack)
{
	void *ptrace_state = _UPT_create(tid);

	stack->count = stack->sp = stack->last_sp = 0;
	stack->complete = stack->is_certain = false;
	if (!ptrace_state)
		return;
	walk.space = space;
	walk.stack = stack;
	walk.lacks_something = false;
	memset(walk.block_at, 0, sizeof walk.block_at);
	if (walk.unwinder)
		follow_frames(walk.unwinder, ptrace_state, stack);
	_UPT_destroy(ptrace_state);
}

void unwind_remote_stack(struct address_space *space, const struct tracee *tracee, struct remote_stack *stack)
{
	walk.tracee = tracee;
	unwind(space, tracee->tid, stack);
}

void unwind_sleeping_stack(struct address_space *space, pid_t tid, const struct remote_syscall *call,
			   struct remote_stack *stack)
{
	walk.tracee = NULL;
	walk.sleeper = call;
	unwind(space, tid, stack);
}
