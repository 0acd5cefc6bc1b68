/* How Capstone is set up for this instruction set. */
#include "arch/common/disassembler_parts.h"

LEAVE_OUT(AArch64);
LEAVE_OUT(PPC);

const struct capstone_target capstone_target = {CS_ARCH_X86, CS_MODE_64, CS_OPT_SYNTAX_ATT, .nop = {0x90}};
