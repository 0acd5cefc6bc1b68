/*
 * One thread under ptrace: stopping it, waiting for it, and letting it go. The caller must have SIGCHLD blocked.
 *
 * Registers are written only at the stops that lie on the kernel's path for signals. From there it restarts a system
 * call that they ask it to, and gives every register back. Neither is so at the stops around a system call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "arch/ptrace_call.h"

/* A time for clock_ns(). */
#define NO_DEADLINE UINT64_MAX

struct tracee {
	pid_t pid, tid;
	struct remote_registers registers; /* those that it will go on with */
	size_t registers_size;
	struct remote_syscall call; /* that the stop found it in */
	bool call_has_result;	    /* which `registers` hold */
	int signal;		    /* that it stopped for, and is to get when it is let go */
	bool process_stopped;	    /* as by SIGSTOP */
	bool is_polled; /* another thread of ours may take the news of its stops; SIGCHLD is then not used */
};

enum stop_kind {
	STOP_GONE,
	STOP_NOT_YET,
	STOP_INTERRUPTED, /* by us, or by SIGCONT */
	STOP_WITH_PROCESS,
	STOP_SIGNAL,
	STOP_SYSCALL, /* on its way in or out */
};

struct stop {
	enum stop_kind kind;
	int signal;
};

/* Returns 0 with the thread stopped, or an errno. After ETIMEDOUT only this process's exit lets the thread go. */
int tracee_seize(struct tracee *tracee, const struct remote_syscall *before, uint64_t deadline);
void tracee_release(struct tracee *tracee);

/* Gives STOP_NOT_YET at the deadline, or when this process gets the blocked signal `wakes`, if that is not 0. */
struct stop tracee_wait(const struct tracee *tracee, uint64_t deadline, int wakes);

/* Takes a thread from a stop at a system call's end to one where registers can be written. It runs no instruction. */
struct stop tracee_leave_syscall(const struct tracee *tracee);

/* The same from the stop after an exec(). Fills in the registers, and returns false if it is gone. */
bool tracee_leave_exec(struct tracee *tracee);

uintptr_t tracee_pc(const struct tracee *tracee);

bool tracee_get_registers(const struct tracee *tracee, struct remote_registers *registers);
bool tracee_set_registers(const struct tracee *tracee, const struct remote_registers *registers);

/* Returns the mask that it had. */
uint64_t tracee_swap_signal_mask(const struct tracee *tracee, uint64_t mask);
