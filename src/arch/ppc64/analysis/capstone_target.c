/* How Capstone is set up for this instruction set. */
#include "arch/common/disassembler_parts.h"

LEAVE_OUT(AArch64);
LEAVE_OUT(X86);

const struct capstone_target capstone_target = {CS_ARCH_PPC, CS_MODE_64 | CS_MODE_LITTLE_ENDIAN, CS_OPT_SYNTAX_DEFAULT,
						.nop = {0x00, 0x00, 0x00, 0x60}};
