/* A running process, seen from outside, and how the shim gets into it. */
#pragma once

#include "arch/remote.h"
#include "base/maps.h"
#include "report/scanner.h"

struct process {
	pid_t pid;
	int memory; /* /proc/PID/mem */
	struct maps maps;
	uint64_t allocating_program; /* the inode of the program, if it has a malloc of its own */

	/* Addresses in the process. `join` is 0 until it has the shim. */
	uintptr_t dlopen, dlsym, dlerror, malloc, free, errno_location, join;
	uintptr_t loader_state;
	size_t loader_state_size;
};

/* Checks all that can be known without touching the process, and finds its functions in what it has mapped. */
bool process_open(pid_t pid, const char *shim, struct process *process, struct complaint *complaint);
void process_close(struct process *process);

bool process_read(const struct process *process, uintptr_t address, void *to, size_t size);

/* Another probe command holds a thread only for a moment. */
#define BORROWER_NAME "probe-borrow"
bool is_brief_tracer(long pid);

/* Says why the system refuses us. */
bool complain_of_permission(pid_t pid, struct complaint *complaint);

/* In exports.c. Fills in the addresses, and allocating_program. */
void find_addresses(struct process *process, const char *program);

/* In safe_point.c. `patient` admits places that are very likely, but not surely, safe. */
bool may_stop(const struct process *process, pid_t tid, bool patient, struct remote_syscall *syscall);
bool is_safe_point(const struct process *process, pid_t tid, struct remote_place place, bool patient);

/* In seccomp.c. Whether a stopped thread's filter could kill it for a system call that the shim makes. */
bool seccomp_could_kill(pid_t pid, pid_t tid);

/*
 * In borrow.c. Borrows a thread to load the shim and start it. Returns the shim's thread, as the process numbers it, or
 * 0.
 */
pid_t borrow_and_join(struct process *process, const char *shim, uint64_t flags, struct complaint *complaint);
