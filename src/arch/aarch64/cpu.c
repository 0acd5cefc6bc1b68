/* The running processor: its features, its rules for changing code, and its signal context. */
#include <sys/auxv.h>
#include <sys/ifunc.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/util.h"
#include "decode.h"

#define PSTATE_BTYPE 0xc00
#define ADDRESS_BITS 48 /* what the return stubs' FDE keeps of a signed pointer */

struct cpu cpu __attribute__((aligned(4096)));

#ifdef AGENT
/* The compiler's atomic helpers go by this. libgcc sets its own in a constructor, which an injected agent never runs.
 */
bool has_lse_atomics __asm__("__aarch64_have_lse_atomics");

/* It ends where the TCB starts. */
ptrdiff_t arch_pthread_offset(size_t sizeof_pthread)
{
	return -(ptrdiff_t)sizeof_pthread;
}

void arch_place_thread_word(ptrdiff_t offset)
{
	cpu.thread_offset = offset;
}
#endif

const char *arch_init(ptrdiff_t errno_offset)
{
	(void)errno_offset; /* only the core saves errno here */
#ifndef AGENT
	cpu.thread_offset = hot_thread_offset();
	cpu.buckets = return_buckets;
	cpu.slots = return_pool_start() + (uintptr_t)POOL_SIZE;
#endif
	cpu.hwcap = getauxval(AT_HWCAP);
	cpu.hwcap2 = getauxval(AT_HWCAP2);
#ifdef AGENT
	has_lse_atomics = cpu.hwcap & HWCAP_ATOMICS;
#endif
	find_scalable_features();
	return NULL;
}

bool arch_has_shadow_stack(void)
{
	register uint64_t missing __asm__("x16") = 1;

	/* chkfeat x16, which is a nop on older processors */
	__asm__ volatile("hint #40" : "+r"(missing));
	return !missing;
}

bool arch_is_shadow_stack_asked_for(const char *tunables)
{
	const uint64_t hwcap_gcs = UINT64_C(1) << 32;

	return strstr(tunables, "aarch64_gcs=") && getauxval(AT_HWCAP) & hwcap_gcs;
}

/* As `paciasp` or `pacibsp` would. */
uintptr_t arch_sign(uintptr_t pointer, uintptr_t cfa, bool second_key)
{
	register uint64_t x17 __asm__("x17") = pointer, x16 __asm__("x16") = cfa;

	/* pacib1716, pacia1716 */
	if (second_key)
		__asm__("hint #10" : "+r"(x17) : "r"(x16));
	else
		__asm__("hint #8" : "+r"(x17) : "r"(x16));
	return x17;
}

static uint64_t strip_signature(uint64_t pointer)
{
	register uint64_t x30 __asm__("x30") = pointer;

	/* xpaclri */
	__asm__("hint #7" : "+r"(x30));
	return x30;
}

/* It signs again and compares, since with FEAT_FPAC a failed authentication faults. */
uintptr_t arch_authenticate(uintptr_t pointer, uintptr_t cfa, bool second_key)
{
	uintptr_t plain = strip_signature(pointer);

	return arch_sign(plain, cfa, second_key) == pointer ? plain : 0;
}

/* Where signatures reach into the low 48 bits, an unwinder cannot tell a signed stub's slot. */
bool arch_allows_stubs(void)
{
	return strip_signature(UINT64_C(1) << (ADDRESS_BITS - 1));
}

/* One aligned store reaches instruction fetch whole. The bytes may be only those of the word that change. */
bool arch_store_code(uintptr_t address, const uint8_t *bytes, size_t size)
{
	uint32_t *place = (uint32_t *)align_down(address, INSN_SIZE), word = *place;

	if (address % INSN_SIZE + size > INSN_SIZE)
		return false;
	memcpy((char *)&word + address % INSN_SIZE, bytes, size);
	__atomic_store_n(place, word, __ATOMIC_RELAXED);
	return true;
}

#ifdef AGENT
/* The compiler's builtin would call libgcc. CTR_EL0 has the sizes of the smallest lines, as powers of two of words. */
void arch_flush_code(uintptr_t address, size_t size)
{
	uint64_t cache_type, data_line, code_line;

	__asm__ volatile("mrs %0,ctr_el0" : "=r"(cache_type));
	data_line = INSN_SIZE << (cache_type >> 16 & 15);
	code_line = INSN_SIZE << (cache_type & 15);
	for (uintptr_t at = align_down(address, data_line); at < address + size; at += data_line)
		__asm__ volatile("dc cvau,%0" : : "r"(at) : "memory");
	__asm__ volatile("dsb ish" : : : "memory");
	for (uintptr_t at = align_down(address, code_line); at < address + size; at += code_line)
		__asm__ volatile("ic ivau,%0" : : "r"(at) : "memory");
	__asm__ volatile("dsb ish\n\tisb" : : : "memory");
}
#else
/* dc cvau, dsb ish, ic ivau, dsb ish, isb, less what CTR_EL0 says is not needed. */
void arch_flush_code(uintptr_t address, size_t size)
{
	__builtin___clear_cache((char *)address, (char *)address + size);
}
#endif

/* The loader guards a module's pages if its property note says that all its code has landing pads. */
static bool asks_for_bti(const uint8_t *note, size_t size)
{
	struct {
		uint32_t type, size, bits;
	} property;

	for (size_t at = sizeof(Elf64_Nhdr) + sizeof "GNU"; at + sizeof property <= size;
	     at += 8 + align_up(property.size, 8)) {
		memcpy(&property, note + at, sizeof property);
		if (property.type == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
			return property.bits & GNU_PROPERTY_AARCH64_FEATURE_1_BTI;
	}
	return false;
}

/* A file that is only being listed may claim anything. */
static bool is_loaded(const Elf64_Phdr *headers, size_t count, const Elf64_Phdr *part)
{
	for (const Elf64_Phdr *load = headers; load < headers + count; load++)
		if (load->p_type == PT_LOAD && load->p_flags & PF_R && part->p_memsz <= load->p_memsz &&
		    part->p_vaddr - load->p_vaddr <= load->p_memsz - part->p_memsz)
			return true;
	return false;
}

int arch_text_protection(const Elf64_Phdr *headers, size_t count, uintptr_t bias)
{
	for (size_t i = 0; cpu.hwcap2 & HWCAP2_BTI && i < count; i++)
		if (headers[i].p_type == PT_GNU_PROPERTY && is_loaded(headers, count, &headers[i]))
			return asks_for_bti((const uint8_t *)(bias + headers[i].p_vaddr), headers[i].p_memsz) ? PROT_BTI
													      : 0;
	return 0;
}

int arch_guard_protection(const char **flag)
{
	*flag = "bt";
	return cpu.hwcap2 & HWCAP2_BTI ? PROT_BTI : 0;
}

uintptr_t arch_call_ifunc(uintptr_t resolver)
{
	__ifunc_arg_t more = {sizeof more, getauxval(AT_HWCAP), getauxval(AT_HWCAP2)};

	return ((uintptr_t(*)(uint64_t, const __ifunc_arg_t *))resolver)(more._hwcap | _IFUNC_ARG_HWCAP, &more);
}

uintptr_t arch_trap_address(const siginfo_t *info, const void *context)
{
	return info->si_code == TRAP_BRKPT ? ((const ucontext_t *)context)->uc_mcontext.pc : 0;
}

/* The breakpoint has served as the landing pad of any branch that led to it. */
void arch_trap_resume(void *context, uintptr_t pc)
{
	((ucontext_t *)context)->uc_mcontext.pc = pc;
	((ucontext_t *)context)->uc_mcontext.pstate &= ~PSTATE_BTYPE;
}

uintptr_t *arch_context_pc(void *context)
{
	return (uintptr_t *)&((ucontext_t *)context)->uc_mcontext.pc;
}

uintptr_t arch_interrupted_pc_at(uintptr_t pc, uintptr_t sp)
{
	/* mov x8,#SYS_rt_sigreturn; svc #0 */
	static const uint32_t signal_return[] = {0xd2801168, 0xd4000001};

	for (size_t i = 0; i < COUNT_OF(signal_return); i++)
		if (((const uint32_t *)pc)[i] != signal_return[i])
			return 0;
	return sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.pc);
}
