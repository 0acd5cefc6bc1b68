#include "source/values/registers.h"

#include "arch/arch.h"
#include "arch/calls.h"
#include "base/util.h"

static const struct node *register_bytes(const struct dwarf_register *reg, size_t offset, enum moment moment)
{
	int number = arch_register_number(reg->name);

	if (reg->argument >= 0 && moment == MOMENT_ENTRY)
		return node_leaf(OP_ARGUMENT, reg->argument, 0, moment);
	if (number == REGISTER_SP && moment == MOMENT_ENTRY)
		return node_offset(node_leaf(OP_STACK_ARGUMENTS, 0, 0, moment), -arch_stack_arguments_offset());
	return number < 0 ? node_null() : node_leaf(OP_REGISTER, number, offset, moment);
}

const struct node *register_value(uint64_t number, enum moment moment)
{
	struct dwarf_register reg;

	return arch_dwarf_register(number, &reg) ? register_bytes(&reg, 0, moment) : node_null();
}

void location_add(struct location *location, struct piece piece)
{
	if (piece.size && location->count < PIECES_MAX)
		location->pieces[location->count++] = piece;
}

void location_add_register(struct location *location, uint64_t number, uint64_t size, enum moment moment)
{
	struct dwarf_register reg;
	uint64_t readable = !arch_dwarf_register(number, &reg) ? 0 : MIN(size, reg.is_vector ? 16 : 8);

	for (uint64_t at = 0; at < readable; at += 8) {
		const struct node *bytes = register_bytes(&reg, at, moment);

		if (reg.widens_floats && size == sizeof(float))
			bytes = node_unary(OP_NARROW_FLOAT, bytes);
		location_add(location, (struct piece){MIN(readable - at, 8), false, bytes});
	}
	location_add(location, (struct piece){size - readable, false, node_null()});
}
