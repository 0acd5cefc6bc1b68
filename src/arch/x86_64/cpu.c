/* The running processor: its features, its rules for changing code, and its signal context. */
#include <cpuid.h>
#include <ucontext.h>

#include "arch/arch.h"
#include "base/util.h"

#define XCR0_AVX 0x06
#define XCR0_AVX512 0xe6

uint8_t vector_width = 16;
int32_t thread_offset;
int64_t errno_from_thread;

static void find_vector_width(void)
{
	unsigned a, b, c, d, enabled;

	if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
		return;
	__asm__("xgetbv" : "=a"(enabled), "=d"(d) : "c"(0));
	if ((enabled & XCR0_AVX) == XCR0_AVX)
		vector_width = 32;
	if ((enabled & XCR0_AVX512) == XCR0_AVX512 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_AVX512BW)
		vector_width = 64;
}

#ifdef AGENT
/* The TCB is the start of struct pthread, so nothing depends on its size. */
ptrdiff_t arch_pthread_offset(size_t sizeof_pthread)
{
	(void)sizeof_pthread;
	return 0;
}

void arch_place_thread_word(ptrdiff_t offset)
{
	(void)offset;
}
#endif

const char *arch_init(ptrdiff_t errno_offset)
{
	thread_offset = (int32_t)hot_thread_offset();
	errno_from_thread = errno_offset;
	find_vector_width();
	return NULL;
}

bool arch_has_shadow_stack(void)
{
	uint64_t shadow_stack = 0;

	/* rdsspq %rax, which is a nop without a shadow stack */
	__asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack));
	return shadow_stack;
}

bool arch_is_shadow_stack_asked_for(const char *tunables)
{
	unsigned a, b, c, d;

	return strstr(tunables, "SHSTK") && __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_SHSTK;
}

bool arch_allows_stubs(void)
{
	return true;
}

/* One locked store that stays within a cache line reaches instruction fetch whole. */
bool arch_store_code(uintptr_t address, const uint8_t *bytes, size_t size)
{
	uintptr_t word = MIN(address, align_down(address, CACHE_LINE) + CACHE_LINE - 8);
	uint64_t before, after;

	if (address + size > word + 8)
		return false;
	do {
		memcpy(&before, (void *)word, sizeof before);
		after = before;
		memcpy((char *)&after + (address - word), bytes, size);
	} while (!SWAP_IF(*(uint64_t *)word, &before, after));
	return true;
}

/* Instruction caches are coherent here. */
void arch_flush_code(uintptr_t address, size_t size)
{
	(void)address;
	(void)size;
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
	return ((uintptr_t(*)(void))resolver)();
}

uintptr_t arch_trap_address(const siginfo_t *info, const void *context)
{
	return info->si_code == SI_KERNEL ? ((const ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - 1 : 0;
}

void arch_trap_resume(void *context, uintptr_t pc)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)pc;
}

uintptr_t *arch_context_pc(void *context)
{
	return (uintptr_t *)&((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp)
{
	/* mov $SYS_rt_sigreturn,%rax; syscall */
	static const uint8_t signal_return[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

	for (size_t i = 0; i < COUNT_OF(signal_return); i++)
		if (((const uint8_t *)pc)[i] != signal_return[i])
			return 0;
	return sp + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]);
}
