#include "arch/common/detour_parts.h"
#include "arch/go.h"

struct hit_routines arch_routines(int path, uint8_t entry)
{
	struct hit_routines routines = fast_routines(path, entry);

	if (!routines.enter)
		routines.enter = entry ? enter_general : inside_general;
	if (!routines.leave)
		routines.leave = leave_general;
	return routines;
}

const char *arch_build_detour(const struct detour_request *request, uintptr_t at, uint8_t bytes[DETOUR_MAX],
			      size_t *size, struct detour_layout *layout, struct detour_rows *rows)
{
	struct code code = {.bytes = bytes, .capacity = DETOUR_MAX, .address = at, .rows = rows};

	if (rows)
		rows->count = 0;
	*layout = (struct detour_layout){0};
	if (ARCH_PROBES_GO && request->go && request->site) {
		emit_go_detour(&code, request, layout);
	} else if (request->counts) {
		emit_counting(&code, request, layout);
	} else {
		if (request->site) {
			emit_prologue(&code, request);
			emit_enter(&code, request, layout);
		}
		emit_body(&code, request, layout);
	}
	/* A moved call may use the room that its callee needs to ask for more. */
	if (request->go && code.deepest > 2 * ARCH_CALL_PUSHES)
		code_fail(&code, "a copy of its instruction would need room on the goroutine's stack");
	memcpy(layout->literals, code.literals, sizeof layout->literals);
	*size = code.size;
	return code.error;
}
