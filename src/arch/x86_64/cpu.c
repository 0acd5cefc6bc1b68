/* The running processor: its features, its rules for changing code, and its signal context. */
#include <cpuid.h>
#include <errno.h>
#include <ucontext.h>

#include "base/util.h"
#include "disassembler.h"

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

const char *arch_init(void)
{
	uintptr_t thread_pointer;

	__asm__("mov %%fs:0,%0" : "=r"(thread_pointer));
	thread_offset = (int32_t)((uintptr_t)&hot_thread - thread_pointer);
	errno_from_thread = (int64_t)((uintptr_t)&errno - thread_pointer);
	find_vector_width();
	return disassembler_open() ? NULL : "Capstone cannot start";
}

const char *arch_returns_refused(void)
{
	uint64_t shadow_stack = 0;

	/* rdsspq %rax, which is a nop without a shadow stack */
	__asm__ volatile(".byte 0xf3, 0x48, 0x0f, 0x1e, 0xc8" : "+a"(shadow_stack));
	return shadow_stack ? "a hardware shadow stack is enabled" : NULL;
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

uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp)
{
	/* mov $SYS_rt_sigreturn,%rax; syscall */
	static const uint8_t signal_return[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};

	for (size_t i = 0; i < COUNT_OF(signal_return); i++)
		if (((const uint8_t *)pc)[i] != signal_return[i])
			return 0;
	return sp + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]);
}
