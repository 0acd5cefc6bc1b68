/* What each back end's bootstrap.S shares. */
#pragma once

#include <asm/mman.h>
#include <asm/unistd.h>

#include "arch/common/asm.h"

#define CANNOT_RUN 126
#define MAP_PRIVATE 0x02 /* of <linux/mman.h>, which is not for assembly */

/* clang-format off */
/* The struct bootstrap_values of arch/start.h, which `probe` fills in. */
.macro BOOTSTRAP_VALUES
LABEL arch_bootstrap_values
.Lfd:	.quad 0
.Lsize:	.quad 0
.Ltext_size:
	.quad 0
.Lentry:
	.quad 0
.endm
      /* clang-format on */
