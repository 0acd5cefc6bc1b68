#include "agent/runtime/thread_layout.h"

#include "agent/runtime/loader_view.h"
#include "arch/system_calls.h"
#include "base/syscalls.h"

/* In glibc's struct pthread, on the ISAs where that has no TCB inside. They have not moved since 2.6. */
#define PTHREAD_TID 208
#define PTHREAD_FUTEX_OFFSET 232
#define ROBUST_FUTEX_OFFSET (-32)
#define PTHREAD_SIZE_MAX 4096

struct thread_layout thread_layout;

/* libc describes its threads to debuggers: a size, and for a field its bits, count and offset. */
static const char *read_description(void)
{
	const uint32_t *size = libc_export("_thread_db_sizeof_pthread"), *tid = libc_export("_thread_db_pthread_tid");

	if (!size || !tid || !runtime.knows_errno)
		return "its libc does not describe its threads";
	thread_layout.word = arch_pthread_offset(*size) + PTHREAD_SPARE_WORD;
	thread_layout.tid = arch_pthread_offset(*size) + tid[2];
	return NULL;
}

/*
 * A thread that is running already may have anything in its TCB's spare word, but not in that of its struct pthread.
 * That is found by the thread's id and its list of robust mutexes, which a glibc with no threads leaves empty.
 */
static ptrdiff_t find_glibc_word(void)
{
	const ptrdiff_t end = arch_pthread_offset(0);
	const pid_t tid = current_tid();

	for (ptrdiff_t at = end - PTHREAD_FUTEX_OFFSET - 8; at > end - PTHREAD_SIZE_MAX; at -= 8) {
		const char *start = (const char *)arch_thread_pointer() + at;

		if ((uintptr_t)(start + PTHREAD_TID + 8) % PAGE_MIN == 0 &&
		    !is_readable((uintptr_t)start + PTHREAD_TID))
			break;
		if (*(const pid_t *)(start + PTHREAD_TID) == tid &&
		    *(const long *)(start + PTHREAD_FUTEX_OFFSET) == ROBUST_FUTEX_OFFSET)
			return at + PTHREAD_SPARE_WORD;
	}
	return ARCH_TCB_SPARE_WORD;
}

const char *thread_layout_find(bool has_started)
{
	int *(*errno_location)(void) = libc_export("__errno_location");

	if (errno_location)
		runtime.errno_offset = (int32_t)((uintptr_t)errno_location() - arch_thread_pointer());
	if (runtime.libc == LIBC_GO || runtime.libc == LIBC_NONE)
		runtime.errno_offset = ARCH_TCB_SPARE_CELL;
	runtime.knows_errno = runtime.errno_offset;
	thread_layout = (struct thread_layout){ARCH_TCB_SPARE_WORD, runtime.errno_offset};
	if (runtime.is_usual)
		return read_description();
	if (runtime.libc == LIBC_MUSL)
		thread_layout.word = ARCH_MUSL_THREAD + ARCH_MUSL_SPARE_WORD;
	else if (runtime.libc == LIBC_GLIBC && has_started && !ARCH_TCB_IS_CLEARED)
		thread_layout.word = find_glibc_word();
	if (!runtime.knows_errno)
		thread_layout.error_number = thread_layout.word;
	return musl_refused(&runtime);
}
