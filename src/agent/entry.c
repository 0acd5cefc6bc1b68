/* The agent's start in a static program, where the bootstrap that `probe` has put at the entry point leads here. */
#include <elf.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "agent/control.h"
#include "agent/runtime/rehearsal.h"
#include "agent/start.h"
#include "arch/start.h"
#include "base/util.h"

/* How `probe` finds its two ways in. */
__asm__(".pushsection .note.libprobe,\"a\",%note\n"
	".balign 4\n"
	".long 2f - 1f, 8, 1\n"
	"1: .asciz \"" AGENT_MARK "\"\n"
	"2: .balign 4\n"
	".long control_area - .\n"
	".long agent_at_entry - .\n"
	".popsection");

/* All of the agent's relocations are relative ones. Until they are made, no global can be used. */
static void relocate(uintptr_t base)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)base;
	const Elf64_Phdr *segment = (const Elf64_Phdr *)(base + header->e_phoff);
	const Elf64_Rela *relocations = NULL;
	size_t count = 0;

	while (segment->p_type != PT_DYNAMIC)
		segment++;
	for (const Elf64_Dyn *entry = (const Elf64_Dyn *)(base + segment->p_vaddr); entry->d_tag; entry++) {
		if (entry->d_tag == DT_RELA)
			relocations = (const Elf64_Rela *)(base + entry->d_un.d_ptr);
		else if (entry->d_tag == DT_RELASZ)
			count = entry->d_un.d_val / sizeof *relocations;
	}
	for (size_t i = 0; relocations && i < count; i++)
		if (relocations[i].r_info)
			*(uintptr_t *)(base + relocations[i].r_offset) = base + relocations[i].r_addend;
}

static uint64_t auxv_value(const uint64_t *auxv, uint64_t type)
{
	while (*auxv && *auxv != type)
		auxv += 2;
	return auxv[1];
}

/* The page with the bootstrap is the process's own copy, so dropping it brings the file's back. */
static OUT_OF_LINE _Noreturn void start_and_enter(uint64_t *stack_pointer)
{
	struct initial_stack stack = initial_stack_of((int)*stack_pointer, (char **)stack_pointer + 1);
	uintptr_t entry = auxv_value(stack.auxv, AT_ENTRY), page = auxv_value(stack.auxv, AT_PAGESZ);

	madvise((void *)align_down(entry, page), page, MADV_DONTNEED);
	unstarted_stack = stack_pointer;
	start_agent(stack, &((const struct control *)control_area)->runtime);
	unstarted_stack = NULL;
	arch_enter_program(stack_pointer, entry);
}

__attribute__((used)) _Noreturn void agent_at_entry(uint64_t *stack_pointer, uintptr_t base);
void agent_at_entry(uint64_t *stack_pointer, uintptr_t base)
{
	relocate(base);
	COMPILER_BARRIER();
	start_and_enter(stack_pointer);
}
