/* Keeps the rows from which a detour's unwind table is made. */
#include "arch/common/code.h"

static bool are_alike(const struct detour_row *a, const struct detour_row *b)
{
	return a->pc == b->pc && a->depth == b->depth && a->saved[0] == b->saved[0] && a->saved[1] == b->saved[1];
}

bool shadow_stack_may_come;

void code_note_state(struct code *code)
{
	struct detour_rows *rows = code->rows;

	if (!rows || (rows->count && are_alike(&rows->all[rows->count - 1], &code->state)))
		return;
	code->state.offset = code->size;
	if (rows->count < DETOUR_ROWS_MAX)
		rows->all[rows->count++] = code->state;
	else
		code_fail(code, "its detour would be too large");
}

void code_follow(struct code *code, size_t offset)
{
	for (size_t i = 0; code->rows && i < code->rows->count && code->rows->all[i].offset <= offset; i++)
		code->state = code->rows->all[i];
}
