#include "core/unwind/rule_cache.h"

#include <dlfcn.h>

#include "base/libc_interface.h"
#include "core/hit/hit_memory.h"
#include "core/unwind/go_frames.h"
#include "core/unwind/program_frames.h"

#define WORD ((int64_t)sizeof(uintptr_t))

struct rule_cache *rule_cache;
static bool hears_of_loads;

bool rule_cache_open(void)
{
	struct rule_cache *cache = hit_memory_take(sizeof *cache);

	if (cache && !SWAP_IF(rule_cache, &(struct rule_cache *){NULL}, cache))
		hit_memory_release(cache, sizeof *cache);
	return LOAD(rule_cache);
}

void rule_cache_note_load(void)
{
	struct rule_cache *cache = LOAD(rule_cache);

	for (size_t i = 0; cache && i < COUNT_OF(cache->entries); i++)
		if (LOAD(cache->entries[i].rule))
			STORE(cache->entries[i].rule, 0);
	STORE(hears_of_loads, true);
}

static bool slot_at(int64_t offset, int16_t *slot)
{
	*slot = (int16_t)(offset / WORD);
	return *slot * WORD == offset;
}

static union quick_rule rule_of_table(const struct fde *fde, uintptr_t address)
{
	struct register_rules registers;
	struct frame_rules frame = fde_registers_at(fde, address, &registers);
	int return_index = unwind_index(fde->return_column), base = unwind_index(frame.cfa.reg);
	struct register_rule returns = registers.of[MAX(return_index, 0)], fp = registers.of[UNWIND_FP];
	union quick_rule rule = {{.kind = returns.kind == RULE_UNDEFINED ? CODE_OUTERMOST : CODE_TABLE}};
	bool saves_fp = fp.kind == RULE_AT_OFFSET;
	int64_t cfa = frame.cfa.cfa_offset;

	if (return_index < 0 || fde->signal_frame || (base != UNWIND_SP && base != UNWIND_FP) ||
	    registers.of[UNWIND_SP].kind != RULE_SAME || returns.kind != RULE_AT_OFFSET ||
	    returns.operand > ARCH_RETURN_SLOT || (fp.kind != RULE_SAME && !saves_fp))
		return rule;
	if (slot_at(cfa, &rule.cfa_slot) && slot_at(cfa + returns.operand, &rule.return_slot) &&
	    slot_at(cfa + (saves_fp ? fp : returns).operand, &rule.fp_slot))
		rule.flags = QUICK | (base == UNWIND_FP ? QUICK_FROM_FP : 0) | (saves_fp ? QUICK_SAVES_FP : 0) |
			     (frame.return_signed ? QUICK_SIGNED : 0) | (fde->second_key ? QUICK_KEY_B : 0);
	return rule;
}

/* The frame pointer is not followed through Go code, which needs none. */
static union quick_rule rule_of_go(struct go_frame frame)
{
	union quick_rule rule = {{.kind = frame.kind == GO_OUTERMOST ? CODE_OUTERMOST : CODE_GO}};

	if (frame.kind == GO_PLAIN && frame.return_offset >= 0 && slot_at(frame.size, &rule.cfa_slot) &&
	    slot_at(frame.return_offset, &rule.return_slot))
		rule.flags = QUICK;
	rule.fp_slot = rule.return_slot;
	return rule;
}

/* What a frame's rules are looked up by: a return address may lie just past its function. */
static uintptr_t address_of(uint64_t key)
{
	return key & KEY_STOPPED ? key ^ KEY_STOPPED : key - 1;
}

static ALWAYS_INLINE void see_module(uintptr_t address, struct seen_module *module)
{
	struct dl_find_object object;

	if (address - module->low < module->size)
		return;
	*module = (struct seen_module){0};
	if (_dl_find_object((void *)address, &object))
		return;
	module->low = (uintptr_t)object.dlfo_map_start;
	module->size = (uintptr_t)object.dlfo_map_end - module->low;
	module->table = (uintptr_t)object.dlfo_eh_frame;
	module->fde_count = module->table ? eh_frame_count(LOADED_MEMORY, module->table) : 0;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	return ((hash << 23 | hash >> 41) ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/*
 * Nothing tells a hit that a library was unloaded, and another may have come to the same address. So an entry keeps an
 * FDE's index and a hash of its place and its bytes, which give the same rule for as long as they stay the same.
 */
static ALWAYS_INLINE uint64_t proof_of(uint64_t key, union quick_rule rule, const struct seen_module *module,
				       uint32_t index)
{
	uint64_t hash = mix(key ^ module->table, rule.word ^ module->size), word;
	const char *fde = index < module->fde_count ? (const char *)eh_frame_entry(module->table, index) : NULL;
	uint32_t length = 0;

	if (fde)
		memcpy(&length, fde, sizeof length);
	hash = mix(hash, (uintptr_t)fde);
	/* The last word may overlap the one before. */
	for (size_t at = 0; length >= sizeof word && at < sizeof length + length; at += sizeof word) {
		memcpy(&word, fde + MIN(at, sizeof length + length - sizeof word), sizeof word);
		hash = mix(hash, word);
	}
	return hash >> 32 << 32 | index;
}

/* A new entry goes first in its set. */
static void remember(uint64_t key, union quick_rule rule, uint64_t proof)
{
	struct rule_entry *set = rule_set(rule_cache, key);
	uint64_t *proofs = &rule_cache->proofs[set - rule_cache->entries];

	if (LOAD(set[0].rule) && (LOAD(set[0].mixed_key) ^ LOAD(set[0].rule)) != key) {
		uint64_t moved = LOAD(set[0].rule);

		STORE(set[1].mixed_key, LOAD(set[0].mixed_key));
		STORE(set[1].rule, moved);
		if ((union quick_rule){.word = moved}.flags & QUICK_MAY_GO)
			STORE(proofs[1], LOAD(proofs[0]));
	}
	if (rule.flags & QUICK_MAY_GO)
		STORE(proofs[0], proof);
	STORE(set[0].mixed_key, key ^ rule.word);
	STORE(set[0].rule, rule.word);
}

static OUT_OF_LINE union quick_rule learn(uintptr_t pc, bool is_stopped, struct seen_module *module)
{
	uint64_t key = rule_key(pc, is_stopped), proof = 0;
	struct frame_code code;
	union quick_rule rule;

	frame_code_find(pc, is_stopped, &code);
	rule = code.kind == CODE_TABLE ? rule_of_table(&code.fde, address_of(key))
				       : (union quick_rule){{.kind = code.kind}};
	if (code.kind == CODE_NONE || code.kind == CODE_STUB || code.kind == CODE_DETOUR)
		return rule;
	if (code.kind == CODE_GO)
		rule = rule_of_go(go_frame_at(pc, is_stopped));
	if (code.kind == CODE_SIGRETURN)
		rule.return_slot = (int16_t)(code.context_offset / WORD);
	code.is_resident |= code.is_in_module && LOAD(hears_of_loads);
	rule.flags |= is_in_library(pc) ? QUICK_OWN : code.is_resident ? 0 : QUICK_MAY_GO;
	rule.flags |= code.is_in_module ? 0 : QUICK_GENERATED;
	if (rule.flags & QUICK_MAY_GO) {
		see_module(address_of(key), module);
		proof = proof_of(key, rule, module, code.index);
	}
	remember(key, rule, proof);
	return rule;
}

bool rule_holds(const struct rule_entry *entry, uint64_t key, union quick_rule rule, struct seen_module *module)
{
	uint64_t proof = LOAD(rule_cache->proofs[entry - rule_cache->entries]);

	see_module(address_of(key), module);
	return proof == proof_of(key, rule, module, (uint32_t)proof);
}

union quick_rule rule_at(uintptr_t pc, bool is_stopped, struct seen_module *module)
{
	uint64_t key = rule_key(pc, is_stopped);
	union quick_rule rule;
	const struct rule_entry *entry = rule_cache_find(rule_cache, key, &rule);

	/* An empty entry has the key 0. */
	if (entry && rule.word && (!(rule.flags & QUICK_MAY_GO) || rule_holds(entry, key, rule, module)))
		return rule;
	return learn(pc, is_stopped, module);
}
