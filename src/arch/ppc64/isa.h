/* The ppc64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "ppc64"
#define ARCH_ELF_MACHINE EM_PPC64
#define ARCH_AUDIT AUDIT_ARCH_PPC64LE
#define ARCH_PATCH_MAX 8 /* a prefixed instruction, though only its first word is written */
#define ARCH_HOP_SIZE 4
#define ARCH_WINDOWS 0
#define ARCH_REACH 0x1fff000UL
#define ARCH_DETOUR_ALIGN 16
#define ARCH_DWARF_SP 1
#define ARCH_DWARF_PC 67
#define ARCH_DWARF_SCRATCH \
	{                  \
		11, 12     \
	}
#define ARCH_DWARF_TOC 2
#define ARCH_CALL_PUSHES 0
#define ARCH_CALL_SP_CFA F_TOP
#define ARCH_STACK_ARGS FIRST_STACK_ARG
#define ARCH_CALL_SP_SLOT (F_TOP + 16)
#define ARCH_RETURN_SLOT 16
#define ARCH_RETURN_SLOT_VARIES 0
#define ARCH_SIGNS 0
#define ARCH_INTEGER_PATH PATH_WIDE
#define ARCH_STUB_ROWS 0
#define ARCH_RSEQ_SIGNATURE 0x0fe5000b
#define ARCH_RSEQ_LEAD 8
#define ARCH_KEEPS 0
#define ARCH_INLINES 0
#define ARCH_PROBES_GO 0

#ifdef AGENT
#define ARCH_POOL_MARGIN 0
#else
#define ARCH_POOL_MARGIN (4 << 20)
#endif

#define ARCH_SPARE_THREAD_WORD thread_offset
