#include "source/go/frames.h"

#include "source/go/names.h"

#define DEPTH_MAX 128

struct level {
	const char *name;
	uintptr_t address; /* of an instruction that has its line */
};

bool go_frames_at(const struct module *module, uintptr_t address, source_frame_visitor *visit, void *context)
{
	const struct go_table *table = &module->go;
	struct level levels[DEPTH_MAX];
	struct go_function function;
	struct go_inlined inlined;
	size_t count = 0;

	if (!go_function_at(table, address, &function))
		return false;
	for (size_t depth = 1;
	     depth < DEPTH_MAX &&
	     go_inlined_get(table, &function, go_value_at(table, &function, GO_INLINED, address), &inlined);
	     depth++) {
		if (!inlined.is_wrapper)
			levels[count++] = (struct level){inlined.name, address};
		address = inlined.mark;
	}
	if (!function.is_wrapper)
		levels[count++] = (struct level){function.name, address};
	for (size_t i = count; i--;) {
		char room[NAME_MAX_SIZE];
		struct source_frame frame = {
			go_generic_name(levels[i].name, room),
			go_file_name(table, &function, go_value_at(table, &function, GO_FILE, levels[i].address)),
			MAX(go_value_at(table, &function, GO_LINE, levels[i].address), 0), i + 1 < count};

		visit(context, &frame);
	}
	return true;
}
