/* Turns nodes into the steps of a question. */
#pragma once

#include "base/vec.h"
#include "language/node.h"
#include "language/question.h"

struct emitter {
	struct vec steps[2]; /* for the entry and the return; until the end, a jump is the number of a label */
	struct vec labels;   /* of uint32_t: where each is */
	struct vec patterns;
	const struct node *saved[SAVED_MAX];
	struct question head;
	const char *failure;
};

/* Comes first. What can be decided at the entry is decided there. */
void emit_filter(struct emitter *emitter, const struct node *truth);

/* For a node of OP_PUT_NUMBER or OP_PUT_TEXT. With `shows_bad`, a load that fails gives OP_PUT_BAD in its place. */
void emit_put(struct emitter *emitter, const struct node *put, bool shows_bad);

/* For two such nodes of one moment: the second is put if the first is null. */
void emit_put_either(struct emitter *emitter, const struct node *first, const struct node *second);

/* Leaves a number among the saved values, at its own moment. Returns its slot. */
unsigned emit_keep(struct emitter *emitter, const struct node *number);

/* What is emitted for the return from here on is for the end of a pair. */
void emit_pair_end(struct emitter *emitter);

/* Frees the emitter, and gives the question, which lasts like the nodes. Returns NULL, with emitter->failure set. */
struct question *emit_finish(struct emitter *emitter);
