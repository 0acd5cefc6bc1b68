/* The aarch64 back end's constants; arch.h says what they mean. */
#pragma once

#include "frame.h"

#define ARCH_NAME "aarch64"
#define ARCH_ELF_MACHINE EM_AARCH64
#define ARCH_PATCH_MAX 4
#define ARCH_HOP_SIZE 4
#define ARCH_REACH 0x7fff000UL
#define ARCH_DETOUR_ALIGN 8
#define ARCH_DWARF_SP 31
#define ARCH_CALL_PUSHES 0
#define ARCH_RETURN_SLOT (-8)
#define ARCH_SIGNS 30
#define ARCH_INLINES 0
