/* The running processor: its features, its rules for changing code, and its signal context. */
#include <sys/auxv.h>
#include <ucontext.h>

#include "arch/arch.h"
#include "base/util.h"

#define SMALLEST_CACHE_BLOCK 32
#define NIP 32 /* in a signal context's gp_regs */

HOT_OFFSET(ucontext_t, uc_mcontext.gp_regs, CONTEXT_REGISTERS);

int64_t thread_offset;
static size_t cache_block;

#ifdef AGENT
#define TCB_END 0x7000 /* below r13 */
#define TCB_ROOM 128   /* its 13 or 14 words, rounded up to the 32 bytes that struct pthread is aligned to */

/* It ends where the room for the TCB starts. */
ptrdiff_t arch_pthread_offset(size_t sizeof_pthread)
{
	return -(ptrdiff_t)(TCB_END + TCB_ROOM + sizeof_pthread);
}

void arch_place_thread_word(ptrdiff_t offset)
{
	thread_offset = offset;
}
#endif

const char *arch_init(ptrdiff_t errno_offset)
{
	(void)errno_offset; /* only the core saves errno here */
#ifndef AGENT
	thread_offset = hot_thread_offset();
#endif
	cache_block = MAX(MIN(getauxval(AT_DCACHEBSIZE), getauxval(AT_ICACHEBSIZE)), SMALLEST_CACHE_BLOCK);
	return getauxval(AT_HWCAP) & PPC_FEATURE_HAS_VSX ? NULL : "the processor has no VSX";
}

bool arch_has_shadow_stack(void)
{
	return false;
}

bool arch_is_shadow_stack_asked_for(const char *tunables)
{
	(void)tunables;
	return false;
}

bool arch_allows_stubs(void)
{
	return true;
}

/* An aligned word is fetched whole. */
bool arch_store_code(uintptr_t address, const uint8_t *bytes, size_t size)
{
	uint32_t *place = (uint32_t *)align_down(address, sizeof *place), word = *place;

	if (address % sizeof word + size > sizeof word)
		return false;
	/* Not memcpy(), which may be what we are changing. */
	for (size_t i = 0; i < size; i++)
		((volatile uint8_t *)&word)[address % sizeof word + i] = bytes[i];
	STORE(*place, word);
	return true;
}

/* __builtin___clear_cache() does nothing here. Other processors get their isync from the membarrier. */
void arch_flush_code(uintptr_t address, size_t size)
{
	for (uintptr_t at = align_down(address, cache_block); at < address + size; at += cache_block)
		__asm__ volatile("dcbst 0,%0" : : "r"(at) : "memory");
	__asm__ volatile("sync" : : : "memory");
	for (uintptr_t at = align_down(address, cache_block); at < address + size; at += cache_block)
		__asm__ volatile("icbi 0,%0" : : "r"(at) : "memory");
	__asm__ volatile("sync\n\tisync" : : : "memory");
}

int arch_text_protection(const Elf64_Phdr *headers, size_t count, uintptr_t bias)
{
	(void)headers;
	(void)count;
	(void)bias;
	return 0;
}

int arch_guard_protection(const char **flag)
{
	*flag = NULL;
	return 0;
}

uintptr_t arch_call_ifunc(uintptr_t resolver)
{
	return ((uintptr_t(*)(unsigned long))resolver)(getauxval(AT_HWCAP));
}

uintptr_t arch_trap_address(const siginfo_t *info, const void *context)
{
	return info->si_code == TRAP_BRKPT ? ((const ucontext_t *)context)->uc_mcontext.gp_regs[NIP] : 0;
}

void arch_trap_resume(void *context, uintptr_t pc)
{
	((ucontext_t *)context)->uc_mcontext.gp_regs[NIP] = pc;
}

uintptr_t *arch_context_pc(void *context)
{
	return (uintptr_t *)&((ucontext_t *)context)->uc_mcontext.gp_regs[NIP];
}

uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp)
{
	/* addi r1,r1,128; li r0,SYS_rt_sigreturn; sc */
	static const uint32_t signal_return[] = {0x38210080, 0x380000ac, 0x44000002};
	const uint32_t *code = (const uint32_t *)pc;
	uintptr_t in_context = CONTEXT_REGISTERS + 32 * sizeof(uint64_t);

	if (code[0] == signal_return[0] && code[1] == signal_return[1] && code[2] == signal_return[2])
		return sp + 128 + in_context;
	if (code[0] != signal_return[1] || code[1] != signal_return[2])
		return 0;
	/* The first instruction has run, or this is qemu-user, which has none and a larger frame. */
	return sp + (pc % 4096 && code[-1] == signal_return[0] ? 0 : 128 + 16) + in_context;
}
