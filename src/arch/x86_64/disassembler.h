/* For the code that reads handlers, which takes operands from Capstone and control flow from our decoder. */
#pragma once

#include "arch/common/disassembler.h"
#include "decode.h"
