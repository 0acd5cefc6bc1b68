#include "agent/go/go_threads.h"

#include "agent/collect/under.h"
#include "agent/go/go_calls.h"
#include "base/util.h"
#include "core/hit/hit_memory.h"

#define ROOT_BITS 10

uint32_t go_id_in_g;
static uint32_t goroutine_in_m;

/* The runtime never frees a `g`, but gives it to a new goroutine. So this tree only grows, to the most that were alive.
 */
static struct goroutine **roots;

static struct go_stack *new_stack(struct go_stack *outer)
{
	char *memory = hit_memory_take(GO_STACK_BYTES);
	struct go_stack *stack = memory ? (struct go_stack *)(memory + GO_STACK_BYTES) - 1 : NULL;

	if (stack) {
		stack->is_free = true;
		stack->outer = outer;
	}
	return stack;
}

void goroutine_renew(struct goroutine *goroutine, const struct go_g *g)
{
	if (goroutine->id != go_id_of(g))
		goroutine_forget(goroutine);
	goroutine->id = go_id_of(g);
}

/* C code runs on the system stack, and the thread keeps its goroutine meanwhile. */
static struct goroutine *calling_c(void)
{
	uintptr_t g = arch_go_g(), m = g ? *(const uintptr_t *)(g + GO_G_M) : 0;
	uintptr_t caller = m ? *(const uintptr_t *)(m + goroutine_in_m) : 0;
	struct goroutine *goroutine = caller ? goroutine_of(caller) : NULL;

	if (goroutine)
		goroutine_renew(goroutine, (const struct go_g *)caller);
	return goroutine;
}

const char *go_threads_start(const struct go_answer *answer, uintptr_t finds_g)
{
	if (go_host.spare)
		return NULL;
	if (!finds_g || !arch_go_start(finds_g))
		return "its Go runtime finds the running goroutine in a way that is not known";
	go_id_in_g = answer->id_in_g;
	goroutine_in_m = answer->goroutine_in_m;
	go_host.enter = go_enter;
	go_host.enter_anywhere = go_enter_anywhere;
	go_host.pointer_in_m = answer->has_cgo ? 0 : answer->words_in_m + sizeof(uintptr_t);
	roots = hit_memory_take(sizeof(struct goroutine *) << ROOT_BITS);
	go_host.spare = roots ? new_stack(NULL) : NULL;
	if (go_host.spare && answer->has_cgo)
		STORE(goroutine_calling_c, calling_c);
	return go_host.spare ? NULL : "it is out of memory";
}

void go_thread_set(uintptr_t g)
{
	if (go_host.pointer_in_m && g)
		arch_go_set_thread(*(const uintptr_t *)(g + GO_G_M) + go_host.pointer_in_m, g);
}

/* If a signal makes one meanwhile, that one stays. */
struct go_stack *go_stack_of(struct thread *thread)
{
	if (!thread->hot.go_stack)
		SWAP_IF(thread->hot.go_stack, &(struct go_stack *){NULL}, new_stack(NULL));
	return thread->hot.go_stack;
}

struct go_stack *go_stack_inner(struct go_stack *stack)
{
	if (!stack->inner)
		SWAP_IF(stack->inner, &(struct go_stack *){NULL}, new_stack(stack));
	return stack->inner;
}

struct goroutine *goroutine_of(uintptr_t g)
{
	uint64_t bits = hash_word(g ^ hash_word(g));
	struct goroutine **place = &roots[bits % (1 << ROOT_BITS)], *added = NULL;

	for (bits >>= ROOT_BITS;; bits >>= GOROUTINE_BRANCH_BITS) {
		struct goroutine *found = LOAD(*place);

		if (!found && !added && (added = hit_memory_take(sizeof *added)))
			added->g = g;
		if (!found && (!added || SWAP_IF(*place, &found, added)))
			return added;
		if (found->g == g)
			return found;
		place = &found->branches[bits % (1 << GOROUTINE_BRANCH_BITS)];
	}
}
