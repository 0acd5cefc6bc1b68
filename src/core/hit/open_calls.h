/*
 * A thread's open calls: which hooks ran at each entry, and their call data. Control flow never depends on these
 * records, so losing one costs a handler and never a return.
 */
#pragma once

#include "core/hit/call_records.h"
#include "core/hit/thread_block.h"

/* Starts a thread with no calls. If memory is out, each of its returns is missed. */
void calls_open(struct thread *thread);

/* Releases the memory, unless a call that encloses `sp` is still open. */
void calls_close(struct thread *thread, uintptr_t sp);

/* Clears the way for a call at `sp`. A tail call keeps the records of its chain. */
void calls_enter(struct thread *thread, uintptr_t sp, bool is_tail_call);

/* Or NULL: hears that a call has taken the place of one whose end was not seen. */
extern void (*calls_displaced_hook)(struct thread *thread, uintptr_t sp);

/*
 * Forgets the record of an open call that a new one, with this key at `sp`, could not be told from. Returns whether
 * that call may still return, as where coroutines share a stack by copying it. Its return is then missed.
 */
bool calls_drop_twin(struct thread *thread, uintptr_t sp, uint64_t key);

/* Adds a record and returns its zeroed data, or NULL if there is no room. */
void *calls_push(struct thread *thread, uintptr_t sp, uint64_t key);

/*
 * Before an exec() at `sp`. A child of vfork() leaves its calls to its parent's thread, which must not take them for
 * suspended ones. They still end as usual if it fails, and so do the parent's own that lie among them.
 */
void calls_expect_exec(struct thread *thread, uintptr_t sp);

/* The same for the calls that a longjmp() at `sp` is yet to make, the last of which never returns. */
void calls_expect_jump(struct thread *thread, uintptr_t sp);

/* Sets aside the records below `sp`. */
void calls_leave(struct thread *thread, uintptr_t sp);

/*
 * Brings back a site's records at `sp` that were set aside. Those of the rest of a chain of tail calls stay, since they
 * may have been set aside in any order. With no site, brings back the watched call. Returns whether
 * there were any records at `sp`.
 */
bool calls_recall(struct thread *thread, uintptr_t sp, const struct hot_site *site);

/* The newest record of a call at `sp` that may still be open, on top of the stack or set aside; or NULL. */
struct call_record *calls_newest_at(const struct thread *thread, uintptr_t sp);

/* What is left of the record that was last taken off the stack, if that was one at `sp`; or NULL. */
struct call_record *calls_popped_at(const struct thread *thread, uintptr_t sp);

/* Whether any call may be open. Any thread may ask. */
bool calls_any(const struct thread *thread);

/*
 * Visits the records of a running thread's calls that may have a stub, newest first and then the parked ones. Some
 * visits are of call data, so only a key that the visitor knows stands for a call. In the library's operations only.
 */
void calls_search(const struct thread *thread, record_visitor *visit, void *context);

/* Whether any call may be open, other than those at or above `sp` on the stack of records. */
bool calls_any_below(const struct thread *thread, uintptr_t sp);

/*
 * Like calls_search(), but every visit is of a record. Only once no return probe is left, so that the thread adds none,
 * and only where memory is never released.
 */
void calls_each(const struct thread *thread, record_visitor *visit, void *context);
