/* What a walk knows of the code at a pc. */
#pragma once

#include "core/elf/eh_frame.h"

/* What lies at a pc, and so how its frame is left. */
enum code_kind {
	CODE_NONE,	/* there is no code */
	CODE_TABLE,	/* an unwind table describes it */
	CODE_CHAIN,	/* none does, as for generated code, so the frame pointer is followed */
	CODE_SIGRETURN, /* the end of a signal handler */
	CODE_BASE,	/* the start of a function that a new stack was made to return to */
	CODE_GO,	/* Go's table describes it */
	CODE_STUB,	/* a return stub */
	CODE_DETOUR,	/* a detour or a hop */
};

struct frame_code {
	enum code_kind kind;
	bool is_in_module, is_resident; /* in a module that is never unloaded */
	uintptr_t table;		/* the module's .eh_frame_hdr, or 0 */
	size_t index;			/* there, of the nearest FDE */
	struct fde fde;			/* for CODE_TABLE */
	uint8_t made_up[24];		/* its rules, if read_frame.h has made it up */
	uintptr_t context_offset;	/* for CODE_SIGRETURN: from the stack pointer to the interrupted pc */
};
