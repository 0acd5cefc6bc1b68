/*
 * What a walk of the stack needs to know of an ISA. A back end's unwind_registers.h has:
 *
 *   UNWIND_REGISTERS      how many registers a walk follows, the pc among them; each has an index
 *   UNWIND_PC, UNWIND_SP, UNWIND_FP   three of those indexes
 *   UNWIND_GO_LINK   where a call in Go code leaves its return address; UNWIND_PC if that is not a register
 *   UNWIND_PRESERVED      a bit for each index whose register a call leaves as it is
 *   UNWIND_CHAIN          the index of the register that leads to the next frame where code has no unwind table
 *   UNWIND_CHAIN_RETURN   from a frame's link, the word that this register points at, to its return address. With the
 *                         stack pointer for a chain, from the caller's link
 *   UNWIND_CHAIN_SP       from a frame pointer's link to the caller's stack pointer, or 0 if that varies
 *   UNWIND_ADDRESS_MASK   what is left of a return address without a signature
 *   UNWIND_THREAD_BIAS    how far the thread pointer lies past the thread's control block
 *   UNWIND_PC_ALIGN       what every instruction's address is a multiple of
 *   unwind_index(column)                  the index for a column of an unwind table, or -1 if it is not followed
 *   unwind_own_registers(registers)       stores the calling function's pc, stack pointer and preserved registers
 *   unwind_hit_registers(frame, registers)  stores the program's at a full handler's hit, all but the pc and the
 *                                         stack pointer
 *   unwind_hit_sp(frame), unwind_hit_pc(frame)  those two, for a hit inside a function or after an instruction
 *   unwind_signal_offset(index)           where a signal's context has a register, from where it has the pc
 *   unwind_follows_no_call(address)       whether a return address at the end of an unwind table is a stack's base
 */
#pragma once

#include "arch/arch.h"
#include "base/util.h"
#include "unwind_registers.h"
