/* Where the C libraries keep a thread's state; arch/system_calls.h says what these mean. */
#pragma once

#define ARCH_TCB_SPARE_WORD (-0x7020) /* this and the next are reserved for event-based branches, and never used */
#define ARCH_TCB_SPARE_CELL (-0x7028)
#define ARCH_TCB_IS_CLEARED 0
#define ARCH_MUSL_THREAD (-0x7000 - 200)
#define ARCH_MUSL_SPARE_WORD 24
#define ARCH_MUSL_ERRNO 36
#define ARCH_MUSL_BLOCKS (-0x7008)
#define ARCH_MUSL_BLOCK_BIAS 0x8000
#define ARCH_MUSL_JUMP_SP 2
#define ARCH_CLONE_TLS_ARGUMENT 3
