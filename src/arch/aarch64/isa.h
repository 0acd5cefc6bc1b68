/* The aarch64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "aarch64"
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_AUDIT AUDIT_ARCH_AARCH64
#define ARCH_PATCH_MAX 4
#define ARCH_HOP_SIZE 4
#define ARCH_WINDOWS 0
#define ARCH_REACH 0x7fff000UL
#define ARCH_DETOUR_ALIGN 8
#define ARCH_DWARF_SP 31
#define ARCH_DWARF_PC 32
#define ARCH_DWARF_SCRATCH \
	{                  \
		0, 1       \
	}
#define ARCH_DWARF_TOC 0
#define ARCH_CALL_PUSHES 0
#define ARCH_CALL_SP_CFA F_SIZE
#define ARCH_STACK_ARGS 0
#define ARCH_CALL_SP_SLOT (F_SIZE - 8)
#define ARCH_RETURN_SLOT (-8)
#define ARCH_RETURN_SLOT_VARIES 1
#define ARCH_SIGNS 30
#define ARCH_INTEGER_PATH PATH_WIDE
#define ARCH_STUB_ROWS 1
#define ARCH_RSEQ_SIGNATURE 0xd428bc00
#define ARCH_RSEQ_LEAD 8
#define ARCH_KEEPS 1
#define ARCH_INLINES 0
#define ARCH_PROBES_GO 1

#ifdef AGENT
#define ARCH_POOL_MARGIN 0
#else
#define ARCH_POOL_MARGIN (4 << 20)
#endif

#define ARCH_SPARE_THREAD_WORD cpu.thread_offset
