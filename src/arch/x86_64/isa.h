/* The x86_64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "x86_64"
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_PATCH_MAX 12
#define ARCH_HOP_SIZE 5
#define ARCH_REACH 0x7ff00000UL
#define ARCH_DETOUR_ALIGN 1
#define ARCH_DWARF_SP 7
#define ARCH_CALL_PUSHES 8
#define ARCH_RETURN_SLOT (-8)
#define ARCH_SIGNS 0
#define ARCH_INLINES 1

#define CACHE_LINE 64
