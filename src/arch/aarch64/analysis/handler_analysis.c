/* Says which path each instruction of a handler needs, and where it may lead. Any doubt means the full one. */
#include "arch/common/walk.h"
#include "decode.h"

#define DEPTH_MAX 65536
#define NOWHERE INT32_MIN

/* What a function must preserve, and what fast.S leaves to the handlers of each path. */
#define LIGHT_REGISTERS (UINT32_C(0xfff80000) | 0xf)
#define ATOMIC_REGISTERS (LIGHT_REGISTERS | 0x3c010) /* x4, and x14 to x17 */
#define WIDE_REGISTERS (~BIT_OF(X18))

/* What is known at a point of one function. A `ret` is an indirect jump unless this proves it to be a return. */
struct point {
	uintptr_t address;
	int32_t depth;	    /* of sp below its value at the function's entry */
	int32_t slot;	    /* where the return address is saved, from that same value */
	uint32_t in_x30;    /* whether x30 holds the return address */
	uint32_t hit_in_x0; /* whether x0 may still point at the hit */
};

/* A light handler uses its hit only to load the fields that need no work. */
static bool loads_plain_fields(const struct insn *insn)
{
	const struct access *access = &insn->access;
	size_t start = access->offset, size = (size_t)access->count * access->size;
	bool moves_base = insn->writes & BIT_OF(X0) && access->data[0] != X0 && access->data[1] != X0;

	if (!access->loads || access->base != X0 || access->offset < 0 || moves_base)
		return false;
	return start + size <= offsetof(struct probe_hit, skipped) ||
	       (start == offsetof(struct probe_hit, call_data) && size == sizeof(void *));
}

static int instruction_need(const struct insn *insn, const struct point *point)
{
	bool uses_hit = point->hit_in_x0 && insn->reads & BIT_OF(X0);

	/* The kernel discards SVE state at a system call, and ends streaming mode. */
	if (insn_is_syscall(insn))
		return scalable_features ? PATH_FULL : PATH_WIDE;
	if (!insn->plain || insn->writes & ~WIDE_REGISTERS || insn->flow == FLOW_JUMP_INDIRECT ||
	    insn->flow == FLOW_CALL_INDIRECT || (insn->writes & BIT_OF(SP) && !insn->sp_change))
		return PATH_FULL;
	if (insn->flow == FLOW_RETURN && (insn_branch_register(insn) != X30 || !point->in_x30 || point->depth))
		return PATH_FULL;
	if (insn->writes & ~ATOMIC_REGISTERS || (uses_hit && !loads_plain_fields(insn)))
		return PATH_WIDE;
	if (insn->writes & ~LIGHT_REGISTERS)
		return PATH_ATOMIC;
	return uses_hit ? PATH_LIGHT : PATH_MINIMAL;
}

static void step(struct point *point, const struct insn *insn)
{
	const struct access *access = &insn->access;
	bool restores = false;

	for (unsigned n = 0; n < access->count && access->base == SP; n++) {
		int32_t place = access->offset + (int32_t)n * access->size - point->depth;
		bool is_link = access->data[n] == X30 && access->size == 8;

		if (access->loads)
			restores |= is_link && place == point->slot;
		else if (is_link && point->in_x30)
			point->slot = place;
		else if (place < point->slot + 8 && point->slot < place + access->size)
			point->slot = NOWHERE;
	}
	if (insn->writes & BIT_OF(X30))
		point->in_x30 = restores;
	point->hit_in_x0 &= !(insn->writes & BIT_OF(X0));
	point->depth -= insn->sp_change;
	if (point->slot < -point->depth)
		point->slot = NOWHERE;
	point->address += INSN_SIZE;
}

/* In vectors.S. */
extern const uint8_t svc_keeping_vectors[], svc_keeping_vectors_end[];

static bool is_svc_keeping_vectors(const struct walk *walk, uintptr_t address)
{
	uint8_t bytes[INSN_SIZE];

	for (const uint8_t *at = svc_keeping_vectors; at != svc_keeping_vectors_end;
	     at += INSN_SIZE, address += INSN_SIZE)
		if (walk->read(address, bytes, sizeof bytes) != sizeof bytes || memcmp(bytes, at, sizeof bytes) != 0)
			return false;
	return true;
}

static int walk_run(struct walk *walk, const void *start)
{
	struct point point = *(const struct point *)start;
	int need = PATH_MINIMAL;
	struct insn insn;

	if (point.in_x30 && !point.depth && is_svc_keeping_vectors(walk, point.address))
		return PATH_WIDE;
	do {
		enum visit visit = walk_visit(walk, hash_bytes(HASH_SEED, &point, sizeof point) | 1);
		uint8_t bytes[INSN_SIZE];
		struct code_view code = {bytes, walk->read(point.address, bytes, sizeof bytes), point.address};
		struct point target = point;

		if (visit == VISIT_TOO_MANY || point.depth < 0 || point.depth > DEPTH_MAX || !decode(code, 0, &insn))
			return PATH_FULL;
		if (visit == VISIT_AGAIN)
			break;
		need = MAX(need, instruction_need(&insn, &point));
		target.address = insn.target;
		if (insn.flow == FLOW_CALL)
			target = (struct point){insn.target, 0, NOWHERE, true, point.hit_in_x0};
		if ((insn.flow == FLOW_CALL || insn_jumps(&insn)) && !walk_later(walk, &target))
			return PATH_FULL;
		step(&point, &insn);
	} while (need != PATH_FULL && insn_falls_through(&insn));
	return need;
}

int arch_classify_handler(probe_handler *handler, code_reader *read)
{
	return walk_handler(read, walk_run, &(struct point){(uintptr_t)handler, 0, NOWHERE, true, true},
			    sizeof(struct point));
}

/* SME's array is saved by the function that wants it, as the ABI says. */
const char *arch_unsaved_registers(probe_handler *handler, code_reader *read)
{
	(void)handler;
	(void)read;
	return NULL;
}
