/* The ppc64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "ppc64"
#define ARCH_ELF_MACHINE EM_PPC64
#define ARCH_PATCH_MAX 8 /* a prefixed instruction, though only its first word is written */
#define ARCH_HOP_SIZE 4
#define ARCH_REACH 0x1fff000UL
#define ARCH_DETOUR_ALIGN 16
#define ARCH_DWARF_SP 1
#define ARCH_CALL_PUSHES 0
#define ARCH_RETURN_SLOT 16
#define ARCH_SIGNS 0
#define ARCH_INLINES 0
