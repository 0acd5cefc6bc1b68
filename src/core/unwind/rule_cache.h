/*
 * Remembers how the frame at each pc is left, in one word. All threads share it, with no lock: an entry has its key
 * mixed with its rule, so one that is half written matches nothing.
 */
#pragma once

#include "core/unwind/step.h"

enum quick_flag {
	QUICK = 1,	       /* the rule has slots; otherwise the frame is left by its kind */
	QUICK_FROM_FP = 2,     /* they count from the frame pointer, and not the stack pointer */
	QUICK_SAVES_FP = 4,    /* without it, `fp_slot` is that of the return address */
	QUICK_SIGNED = 8,      /* the return address is signed */
	QUICK_KEY_B = 16,      /* by the second key */
	QUICK_OWN = 32,	       /* the code is ours, and no part of the program's stack */
	QUICK_MAY_GO = 64,     /* the code may be unloaded, so the entry has to be checked */
	QUICK_GENERATED = 128, /* the code is in no module */
};

/* Besides those of enum code_kind: a table says that there is no caller. */
#define CODE_OUTERMOST (CODE_DETOUR + 1)

/* Slots count in words. For CODE_SIGRETURN, the first is that of the interrupted pc. */
union quick_rule {
	struct {
		int16_t return_slot;
		uint8_t flags, kind;
		int16_t fp_slot, cfa_slot;
	};
	uint64_t word;
};

#define RULE_SETS 4096
#define RULE_WAYS 2
#define KEY_STOPPED (UINT64_C(1) << 63)

extern struct rule_cache {
	struct rule_entry {
		uint64_t mixed_key, rule;
	} entries[RULE_SETS * RULE_WAYS];
	uint64_t proofs[RULE_SETS * RULE_WAYS]; /* for QUICK_MAY_GO */
} * rule_cache;

/* The last module that a walk has asked the loader for. It cannot go while it has a frame on this stack. */
struct seen_module {
	uintptr_t low, size, table;
	size_t fde_count;
};

/* For a walk that finds none. Returns false if there is no memory for it. */
bool rule_cache_open(void);

/*
 * Forgets all rules. Whoever calls this must do so again whenever a module is loaded, before its code runs. In return,
 * the rules of modules that may be unloaded are no longer checked at each use.
 */
void rule_cache_note_load(void);

static inline uint64_t rule_key(uintptr_t pc, bool is_stopped)
{
	return is_stopped ? pc ^ KEY_STOPPED : pc;
}

static inline struct rule_entry *rule_set(struct rule_cache *cache, uint64_t key)
{
	return &cache->entries[key / UNWIND_PC_ALIGN % RULE_SETS * RULE_WAYS];
}

/* Returns the entry that it took the rule from, or NULL. */
static inline const struct rule_entry *rule_cache_find(struct rule_cache *cache, uint64_t key, union quick_rule *rule)
{
	const struct rule_entry *entry = rule_set(cache, key);

	for (int way = 0; way < RULE_WAYS; way++, entry++) {
		rule->word = __atomic_load_n(&entry->rule, __ATOMIC_RELAXED);
		if (__builtin_expect((__atomic_load_n(&entry->mixed_key, __ATOMIC_RELAXED) ^ rule->word) == key, 1))
			return entry;
	}
	return NULL;
}

/* For a rule with QUICK_MAY_GO: whether the code is still what it was. */
bool rule_holds(const struct rule_entry *entry, uint64_t key, union quick_rule rule, struct seen_module *module);

/* From the cache, if its entry still holds; otherwise from the tables. */
union quick_rule rule_at(uintptr_t pc, bool is_stopped, struct seen_module *module);
