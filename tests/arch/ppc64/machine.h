/* Runs code from a chosen state of all registers, and gives the state that it leaves. */
#pragma once

#define M_GPR 0
#define M_LR 256
#define M_CTR 264
#define M_CR 272
#define M_XER 280
#define M_FPSCR 288
#define M_VSCR 304
#define M_VSX 320
#define M_RED_ZONE 1344
#define RED_ZONE_WORDS 36

#ifndef __ASSEMBLER__
#include "support.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

struct machine {
	uint64_t gpr[32];	   /* r1 and r13 are not set, and come out as 0 */
	uint64_t lr, ctr, cr, xer; /* LR is not set: it holds the return address */
	uint64_t fpscr, unused;
	_Alignas(16) uint32_t vscr[4];
	uint64_t vsx[64][2]; /* the high half first */
	uint64_t red_zone[RED_ZONE_WORDS];
	uint64_t memory[16]; /* what r30 points at */
};

/* A function of three nops and a blr, and a place that sets r3 to 77, pops 64 bytes of stack and returns. */
extern const uint32_t machine_body[], machine_side_exit[];

uint64_t random_number(void);
void random_seed(uint64_t seed);
struct machine random_machine(void);

/* Calls machine_body. */
struct machine run_body(struct machine machine);

/* Writes generated code. It ends with finish(), which needs no register, or with a blr. */
struct program {
	uint32_t *start, *at;
};

struct program new_program(void);
void put(struct program *program, uint32_t word);
void finish(struct program *program);
struct machine run_program(const struct program *program, struct machine machine);

void assert_same(const struct machine *expected, const struct machine *got, const char *what);

bool has_power9(void), has_power10(void);

/* A probe for each path. All count in `hits`, and change all the registers that their path lets them. */
enum kind { MINIMAL, LIGHT, WIDE, FULL, COUNTING, TRAP, KINDS };
enum moment { BEFORE = 1, ON_RETURN = 2, AFTER = 4 };

extern uint64_t hits;
struct probe_opts probe_of(enum kind kind, unsigned moments);

/* Detaches, and returns how many times handlers ran or the probe counted. */
uint64_t take_hits(struct probe *probe);

/* Encoders. */
#define NOP 0x60000000U
#define BLR 0x4e800020U
#define D_FORM(opcode, rt, ra, d) ((uint32_t)(opcode) << 26 | (rt) << 21 | (ra) << 16 | (uint16_t)(d))
#define X_FORM(opcode, rt, ra, rb, extended) D_FORM(opcode, rt, ra, (rb) << 11 | (extended) << 1)
#define ADDI(rt, ra, value) D_FORM(14, rt, ra, value)
#define B(distance) (18U << 26 | ((distance)&0x3fffffc))
#define BC(bo, bi, distance) D_FORM(16, bo, bi, distance)
#define BCLR(bo, bi) X_FORM(19, bo, bi, 0, 16)
#define BCCTR(bo, bi) X_FORM(19, bo, bi, 0, 528)
#define BCTAR(bo, bi) X_FORM(19, bo, bi, 0, 560)
#define LINK 1
#define ABSOLUTE 2
#define MFSPR(rt, spr) X_FORM(31, rt, (spr) % 32, (spr) / 32, 339)
#define MTSPR(spr, rs) X_FORM(31, rs, (spr) % 32, (spr) / 32, 467)
#define ADDPCIS(rt, d) D_FORM(19, rt, (d) >> 1 & 31, ((d)&0xffc1) | 4)
enum { TO_LR = 8, TO_CTR = 9, TO_TAR = 815 };

/* A pc-relative prefixed instruction: `modified` picks the kind of prefix that goes with an ordinary D-form opcode. */
void put_relative(struct program *program, bool modified, unsigned opcode, unsigned rt, const void *target);

/* Puts in `spr` the address that lies `ahead` words after these instructions. Changes r12 and LR. */
void put_target(struct program *program, unsigned spr, int ahead);

/* Every valid BO field. */
extern const uint8_t branch_options[17];
#endif
