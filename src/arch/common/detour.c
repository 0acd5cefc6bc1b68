#include "arch/common/detour.h"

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
			      size_t *size, struct detour_layout *layout)
{
	struct code code = {.bytes = bytes, .capacity = DETOUR_MAX, .address = at};

	*layout = (struct detour_layout){0};
	if (request->counts) {
		emit_counting(&code, request, layout);
	} else {
		if (request->site) {
			emit_prologue(&code, request);
			emit_enter(&code, request, layout);
		}
		emit_body(&code, request, layout);
	}
	*size = code.size;
	return code.error;
}
