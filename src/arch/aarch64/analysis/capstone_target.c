/* How Capstone is set up for this instruction set. */
#include "arch/common/disassembler_parts.h"

LEAVE_OUT(PPC);
LEAVE_OUT(X86);

const struct capstone_target capstone_target = {CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, CS_OPT_SYNTAX_DEFAULT,
						.nop = {0x1f, 0x20, 0x03, 0xd5}};
