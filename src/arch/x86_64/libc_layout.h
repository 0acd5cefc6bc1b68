/* Where the C libraries keep a thread's state; arch/system_calls.h says what these mean. */
#pragma once

#define ARCH_TCB_SPARE_WORD ARCH_SPARE_THREAD_WORD
#define ARCH_TCB_SPARE_CELL 24
#define ARCH_TCB_IS_CLEARED 1
#define ARCH_MUSL_THREAD 0
#define ARCH_MUSL_SPARE_WORD 32
#define ARCH_MUSL_ERRNO 52
#define ARCH_MUSL_BLOCKS 8
#define ARCH_MUSL_BLOCK_BIAS 0
#define ARCH_MUSL_JUMP_SP 6
#define ARCH_CLONE_TLS_ARGUMENT 4
