/* The system calls that the engine makes by their names in libc. See libc_string.c. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "agent/runtime/sandbox.h"
#include "base/syscalls.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier): libc's names */

/* Ours, not the program's. Only operations read it, one at a time. */
int *__errno_location(void)
{
	static int number;

	return &number;
}

static long checked(long result)
{
	if (!system_call_failed(result))
		return result;
	errno = (int)-result;
	return -1;
}

#define CALL(name, a, b, c, d) checked(system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0))

/* No file is ever made. */
int open(const char *path, int flags, ...)
{
	return (int)CALL(openat, AT_FDCWD, path, flags, 0);
}

int close(int fd)
{
	return (int)CALL(close, fd, 0, 0, 0);
}

ssize_t read(int fd, void *to, size_t size)
{
	return CALL(read, fd, to, size, 0);
}

ssize_t pread(int fd, void *to, size_t size, off_t offset)
{
	return CALL(pread64, fd, to, size, offset);
}

int stat(const char *path, struct stat *status)
{
	return (int)CALL(newfstatat, AT_FDCWD, path, status, 0);
}

int fstat(int fd, struct stat *status)
{
	return (int)CALL(newfstatat, fd, "", status, AT_EMPTY_PATH);
}

ssize_t getdents64(int fd, void *to, size_t size)
{
	return CALL(getdents64, fd, to, size, 0);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	return (void *)checked(system_call(SYS_mmap, (long)address, (long)size, protection, flags, fd, offset));
}

void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
	void *new_address = NULL;
	va_list args;

	va_start(args, flags);
	if (flags & MREMAP_FIXED)
		new_address = va_arg(args, void *);
	va_end(args);
	return (void *)checked(
		system_call(SYS_mremap, (long)address, (long)size, (long)new_size, flags, (long)new_address, 0));
}

int munmap(void *address, size_t size)
{
	return (int)CALL(munmap, address, size, 0, 0);
}

int mprotect(void *address, size_t size, int protection)
{
	return (int)CALL(mprotect, address, size, protection, 0);
}

int madvise(void *address, size_t size, int advice)
{
	return (int)CALL(madvise, address, size, advice, 0);
}

/* Only ever asked where the break is. */
void *sbrk(intptr_t increment)
{
	(void)increment;
	return (void *)CALL(brk, 0, 0, 0, 0);
}

int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
	return (int)CALL(prlimit64, 0, resource, 0, limit);
}

pid_t gettid(void)
{
	return current_tid();
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	return (int)CALL(clock_gettime, clock, time, 0, 0);
}

int usleep(useconds_t microseconds)
{
	nap(microseconds * UINT64_C(1000));
	return 0;
}

/* The rest is for libgcc's unwinder, which locks only tables that were registered with it. None ever is. */

/* It only looks whether this exists, and would otherwise ask the loader. */
const char threads_exist __asm__("__pthread_key_create") = 1;

int pthread_once(pthread_once_t *done, void (*start)(void))
{
	if (!__atomic_load_n(done, __ATOMIC_ACQUIRE))
		start();
	__atomic_store_n(done, 1, __ATOMIC_RELEASE);
	return 0;
}

/* From gcc 13 on, the tables' locks are made with a condition. */
int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
	(void)condition;
	(void)mutex;
	return 0;
}

int pthread_cond_broadcast(pthread_cond_t *condition)
{
	(void)condition;
	return 0;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	(void)mutex;
	return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	(void)mutex;
	return 0;
}

void abort(void)
{
	__builtin_trap();
}

/* Some distributions build libgcc with a stack protector. */
void __stack_chk_fail(void);
void __stack_chk_fail(void)
{
	__builtin_trap();
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier) */
