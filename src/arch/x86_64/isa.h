/* The x86_64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "x86_64"
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_AUDIT AUDIT_ARCH_X86_64
#define ARCH_PATCH_MAX 12
#define ARCH_HOP_SIZE 5
#define ARCH_WINDOWS 1
#define ARCH_REACH 0x7ff00000UL
#define ARCH_DETOUR_ALIGN 1
#define ARCH_DWARF_SP 7
#define ARCH_DWARF_PC 16
#define ARCH_DWARF_SCRATCH \
	{                  \
		0, 2       \
	} /* rax and rcx */
#define ARCH_DWARF_TOC 0
#define ARCH_CALL_PUSHES 8
#define ARCH_CALL_SP_CFA (F_TOP + 8 - F_CALL_SP)
#define ARCH_STACK_ARGS 0
#define ARCH_CALL_SP_SLOT (F_TOP - F_CALL_SP)
#define ARCH_RETURN_SLOT (-8)
#define ARCH_RETURN_SLOT_VARIES 0
#define ARCH_SIGNS 0
#define ARCH_INTEGER_PATH PATH_LIGHT
#define ARCH_STUB_ROWS 0
#define ARCH_RSEQ_SIGNATURE 0x53053053
#define ARCH_RSEQ_LEAD 7
#define ARCH_KEEPS 1
#define ARCH_INLINES 1
#define ARCH_PROBES_GO 1
#define ARCH_POOL_MARGIN 0

#define CACHE_LINE 64

/*
 * `sysinfo`, in glibc's tcbhead_t and in musl's struct pthread alike. Only 32-bit x86 uses it, and it stays so that the
 * stack protector's canary keeps its offset. Go leaves this word of its thread's storage unused too.
 */
#define ARCH_SPARE_THREAD_WORD 0x20
