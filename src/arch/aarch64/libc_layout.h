/* Where the C libraries keep a thread's state; arch/system_calls.h says what these mean. */
#pragma once

#define ARCH_TCB_SPARE_WORD 8 /* the ABI's second word, which is left to the implementation */
#define ARCH_TCB_SPARE_CELL 24
#define ARCH_TCB_IS_CLEARED 0
#define ARCH_MUSL_THREAD (-200)
#define ARCH_MUSL_SPARE_WORD 24
#define ARCH_MUSL_ERRNO 36
#define ARCH_MUSL_BLOCKS (-8)
#define ARCH_MUSL_BLOCK_BIAS 0
#define ARCH_MUSL_JUMP_SP 13
#define ARCH_CLONE_TLS_ARGUMENT 3
