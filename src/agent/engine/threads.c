#include "agent/engine/threads.h"

#include <sys/uio.h>

#include "agent/engine/reserve.h"
#include "agent/runtime/loader_view.h"
#include "agent/runtime/object_table.h"
#include "agent/runtime/rehearsal.h"
#include "agent/runtime/sandbox.h"
#include "agent/runtime/thread_layout.h"
#include "arch/start.h"
#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "core/hit/hit_memory.h"
#include "core/hit/open_calls.h"
#include "core/hit/thread.h"
#include "core/unwind/own_objects.h"

#define BUCKETS 512
#define INNER_BLOCKS_MAX 7
#define CHILD_STACK_BYTES (128 << 10)
#define THREADS_MAX (1 << 22)

struct block {
	struct thread thread;
	struct thread_state state;
	uintptr_t pointer;
	struct block *next_in_bucket;
	bool *is_uncopied; /* a fork clears it */
	void *scratch;
	size_t scratch_size;
	char *child_stack;
	pid_t own_tid;
	bool is_lent; /* its pointer is ours, and it is in no bucket */
};

struct cells {
	uint64_t *counters[COUNTER_SETS];
	char for_collectors[THREAD_CELL_BYTES];
	bool is_uncopied;
};

struct thread *threads;
pid_t process_id;
ptrdiff_t errno_offset;
uintptr_t main_stack_end;
void (*thread_exit_hook)(void);

static struct block *buckets[BUCKETS];
static uint64_t *no_counters[COUNTER_SETS];
static struct thread blocked = {.hot = {.mark = 1, .counters = no_counters}, .tid_place = &blocked.tid};
static uintptr_t waiting_pointer;

static void set_pointer(struct block *block, uintptr_t pointer)
{
	block->pointer = pointer;
	block->thread.tid_place = thread_layout.tid ? (pid_t *)(pointer + thread_layout.tid) : &block->own_tid;
}

static struct block *make_block(struct thread *outer, uintptr_t pointer)
{
	struct block *block = hit_memory_take(sizeof *block);
	struct cells *cells = block ? wiped_memory_take(sizeof *cells) : NULL;

	if (!cells)
		return NULL;
	set_pointer(block, pointer);
	block->thread.hot.counters = cells->counters;
	block->is_uncopied = &cells->is_uncopied;
	block->thread.outer = outer;
	block->thread.cells = block->thread.cells_in_use = cells->for_collectors;
	block->thread.running_cells = outer ? outer->running_cells : &block->thread.cells_in_use;
	calls_open(&block->thread);
	block->thread.next = LOAD(threads);
	while (!SWAP_IF(threads, &block->thread.next, &block->thread))
		;
	return block;
}

static struct block *put_in_bucket(struct block *block, struct block **bucket)
{
	if (!block)
		return NULL;
	block->next_in_bucket = LOAD(*bucket);
	while (!SWAP_IF(*bucket, &block->next_in_bucket, block))
		;
	return block;
}

/* If a further signal makes one meanwhile, that one stays. */
struct thread *thread_inner(struct thread *thread)
{
	struct block *block;
	unsigned depth = 0;

	if (thread->inner)
		return thread->inner;
	for (const struct thread *outer = thread->outer; outer; outer = outer->outer)
		depth++;
	block = depth < INNER_BLOCKS_MAX ? make_block(thread, ((struct block *)thread)->pointer) : NULL;
	if (block)
		SWAP_IF(thread->inner, &(struct thread *){NULL}, &block->thread);
	return thread->inner;
}

/* Memory that has all that we use of a thread's, and what x86_64 reads the thread pointer from. */
static uintptr_t make_pointer(void)
{
	ptrdiff_t low = MIN(MIN(hot_thread_offset(), errno_offset), 0),
		  high = MAX(MAX(hot_thread_offset(), errno_offset), 0);
	char *memory = hit_memory_take(align_up(-low, sizeof low) + high + sizeof high);
	uintptr_t *pointer = memory ? (uintptr_t *)(memory + align_up(-low, sizeof low)) : NULL;

	if (pointer)
		*pointer = (uintptr_t)pointer;
	return (uintptr_t)pointer;
}

uintptr_t threads_waiting_pointer(void)
{
	if (!waiting_pointer)
		waiting_pointer = make_pointer();
	return waiting_pointer;
}

/* The one with this pointer, or else that of this thread. */
static struct block *find_lent(uintptr_t pointer, pid_t tid)
{
	for (struct thread *thread = LOAD(threads); thread; thread = thread->next) {
		struct block *block = (struct block *)thread;

		if (block->is_lent && (tid ? block->own_tid == tid : block->pointer == pointer))
			return block;
	}
	return NULL;
}

static struct block *claim_lent(pid_t tid)
{
	struct block *block;
	uintptr_t pointer;

	for (struct thread *thread = LOAD(threads); thread; thread = thread->next) {
		pid_t last = LOAD(((struct block *)thread)->own_tid);

		block = (struct block *)thread;
		if (block->is_lent && system_call(SYS_tgkill, current_pid(), last, 0, 0, 0, 0) == -ESRCH &&
		    SWAP_IF(block->own_tid, &last, tid))
			return block;
	}
	pointer = make_pointer();
	block = pointer ? make_block(NULL, pointer) : NULL;
	if (block) {
		block->own_tid = tid;
		STORE(block->is_lent, true);
	}
	return block;
}

static struct block *lend_block(void)
{
	pid_t tid = current_tid();
	struct block *block = find_lent(0, tid);

	if (!block)
		block = claim_lent(tid);
	return block && arch_set_thread_pointer(block->pointer) == 0 ? block : NULL;
}

/* Once libc has set the first thread's pointer, that thread keeps the block with its open calls. */
static OUT_OF_LINE struct block *find_block(void)
{
	uintptr_t pointer = arch_thread_pointer();
	struct block **bucket = &buckets[hash_word(pointer) % BUCKETS], *block = LOAD(*bucket);

	while (block && block->pointer != pointer)
		block = block->next_in_bucket;
	if (!block && waiting_pointer)
		block = pointer == waiting_pointer ? lend_block() : find_lent(pointer, 0);
	if (block || (waiting_pointer && pointer == waiting_pointer))
		return block;
	if (waiting_pointer && runtime.libc != LIBC_GO && (block = find_lent(0, current_tid()))) {
		block->is_lent = false;
		set_pointer(block, pointer);
	}
	return put_in_bucket(block ? block : make_block(NULL, pointer), bucket);
}

/* Its last thread has exited, or was left behind by a fork, or is this one as it was before that fork. */
static void take_over(struct block *block)
{
	bool follows_exit = *block->is_uncopied;

	*block->is_uncopied = true;
	block->thread.tid = *block->thread.tid_place;
	thread_abandon_hit(&block->thread);
	if (follows_exit)
		block->thread.stack = 0;
	block->state.own_call_sp = 0;
	block->state.muted = 0;
	block->state.stack = (struct own_stack){0};
	block->state.in_operation = false;
	if (follows_exit && thread_exit_hook)
		thread_exit_hook();
}

static struct block *block_at(struct hot_thread *hot)
{
	return hot && hot != &blocked.hot ? (struct block *)hot : find_block();
}

static struct block *own_block(void)
{
	struct hot_thread *hot = *hot_thread_place();
	struct block *block = block_at(hot);

	if (block && !thread_layout.tid && (!hot || !*block->is_uncopied))
		block->own_tid = current_tid();
	if (block && (block->thread.tid != *block->thread.tid_place || !*block->is_uncopied))
		take_over(block);
	return block;
}

/* Unlike own_block(), this leaves a running hit as it is. */
pid_t thread_id(void)
{
	struct block *block;

	if (thread_layout.tid)
		return *(const volatile pid_t *)(arch_thread_pointer() + thread_layout.tid);
	block = block_at(*hot_thread_place());
	if (block && !*block->is_uncopied)
		block->own_tid = current_tid();
	return block ? block->own_tid : 0;
}

struct thread_state *thread_state(void)
{
	static struct thread_state for_want_of_memory;
	struct block *block = own_block();

	return block ? &block->state : &for_want_of_memory;
}

/* Out of line, since the thread pointer may just have changed. */
static OUT_OF_LINE void point_at_block(const struct thread_state *state)
{
	COMPILER_BARRIER();
	if (arch_thread_pointer() != waiting_pointer)
		*hot_thread_place() = state->self && !state->muted ? &state->self->hot : &blocked.hot;
	COMPILER_BARRIER();
}

void probe_mute(void)
{
	struct thread_state *state = thread_state();

	state->muted++;
	point_at_block(state);
}

void probe_unmute(void)
{
	struct thread_state *state = thread_state();

	state->muted -= state->muted > 0;
	point_at_block(state);
}

/* For the agent's own unwinder. The loader may be probed, and to mute the thread would hide a signal's hits too. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier) */
int _dl_find_object(void *address, struct dl_find_object *found)
{
	struct thread_state *state = thread_state();
	uintptr_t interrupted = state->own_call_sp;
	int result;

	state->own_call_sp = (uintptr_t)&interrupted;
	COMPILER_BARRIER();
	result = find_object_beside(runtime.is_usual ? libc_find_object : object_table_find, address, found);
	COMPILER_BARRIER();
	state->own_call_sp = interrupted;
	return result;
}

struct thread *thread_join(void)
{
	struct block *block = own_block();

	if (!block)
		return NULL;
	block->state.self = &block->thread;
	point_at_block(&block->state);
	return &block->thread;
}

void *thread_scratch(size_t size)
{
	struct block *block = own_block();

	if (block && block->scratch_size < size) {
		block->scratch = hit_memory_take(2 * size);
		block->scratch_size = block->scratch ? 2 * size : 0;
	}
	return block ? block->scratch : NULL;
}

char *thread_child_stack(void)
{
	struct block *block = own_block();

	if (block && !block->child_stack)
		block->child_stack = map_sparse(CHILD_STACK_BYTES);
	return block && block->child_stack ? block->child_stack + CHILD_STACK_BYTES : NULL;
}

bool thread_lend_pointer(void)
{
	return threads_waiting_pointer() && arch_set_thread_pointer(waiting_pointer) == 0;
}

/* The block is brought up to date first, since a child of vfork() would do that with its own id. */
void thread_before_clone(uintptr_t pointer, bool runs_beside, probe_handler *settle)
{
	struct hot_thread **word = (struct hot_thread **)(pointer + hot_thread_offset());

	own_block();
	settle(NULL, NULL);
	if (pointer && (!sandbox_allows(SYS_rt_sigprocmask) || is_readable((uintptr_t)word)) && *word)
		*word = NULL;
	if (runs_beside && runtime_needs_thread_pointers(&runtime))
		thread_lend_pointer();
}

static bool transfer_words(long call, uintptr_t *words, uintptr_t address, size_t count)
{
	struct iovec ours = {words, count * sizeof *words}, theirs = {(void *)address, ours.iov_len};

	return system_call(call, current_tid(), (long)&ours, 1, (long)&theirs, 1, 0) == (long)ours.iov_len;
}

/* Its threads form a ring, whose link lies just before that word. One may exit, and be unmapped, at any moment. */
void threads_drop_copied_words(void)
{
	const uintptr_t own = arch_thread_pointer() + ARCH_MUSL_THREAD;
	uintptr_t thread = own, words[ARCH_MUSL_SPARE_WORD / sizeof own + 1], *word = &words[COUNT_OF(words) - 1];

	if (runtime.libc != LIBC_MUSL || unstarted_stack)
		return;
	for (size_t count = 0; count < THREADS_MAX && (!count || thread != own); count++, thread = word[-1]) {
		if (!transfer_words(SYS_process_vm_readv, words, thread, COUNT_OF(words)) || words[0] != thread)
			return;
		if (*word && thread != own)
			transfer_words(SYS_process_vm_writev, &(uintptr_t){0}, thread + ARCH_MUSL_SPARE_WORD, 1);
	}
}

/* The kernel clears libc's copy of a thread's id as it exits, and its stack may be unmapped afterwards. */
bool thread_is_dead(const struct thread *thread)
{
	const volatile pid_t *tid = thread->tid_place;

	if (!sandbox_allows(SYS_rt_sigprocmask) || thread == this_thread.self)
		return false;
	return !is_readable(align_down((uintptr_t)tid, sizeof(uint64_t))) || *tid <= 0 ||
	       system_call(SYS_tgkill, process_id, *tid, 0, 0, 0, 0) == -ESRCH;
}

/* A fork wipes them, and a child of vfork() may as well count for its parent. */
bool thread_may_keep_counters(void)
{
	return true;
}

/* The next thread to have this pointer sees to that. */
void thread_watch_exit(void)
{
}

void threads_forget(void)
{
	ptrdiff_t offset = hot_thread_offset();

	for (struct thread *thread = threads; thread; thread = thread->next) {
		struct hot_thread **place = (struct hot_thread **)(((struct block *)thread)->pointer + offset);

		if (is_readable((uintptr_t)place) && (*place == &thread->hot || *place == &blocked.hot))
			*place = NULL;
	}
}
