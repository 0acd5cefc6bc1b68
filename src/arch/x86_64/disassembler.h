/* Capstone, which reads the handlers and checks our decoder. */
#pragma once

#include <capstone.h>

#include "decode.h"

/* Capstone's reading of an instruction, valid until the next call; NULL if it has none. */
const cs_insn *disassemble(const uint8_t *bytes, size_t size, uintptr_t address);
bool disassembler_open(void);

/* Whether Capstone gives the instruction the length that we do, as far as it knows it. */
bool disassembler_agrees(const struct insn *insn);
