/* What a hit can compute. A node of an expression and a step of a compiled program both have one of these. */
#pragma once

#include <stdbool.h>

/*
 * Every value is 64 bits, or null. An operation on null gives null. A floating-point number is a double's bits. `a` and
 * `b` are the operands, and `value` and `size` are constants.
 */
enum operation {
	OP_NULL,
	OP_CONSTANT,
	OP_MODULE_ADDRESS, /* `value` bytes from the lowest address of the site's module */
	OP_THREAD_POINTER,
	OP_ARGUMENT,	    /* probe_arg(value). node_leaf() makes a load of one that is on the stack */
	OP_STACK_ARGUMENTS, /* the address of probe_arg(PROBE_REGISTER_ARGS) */
	OP_GO_REGISTER,	    /* at a hit in Go code, the word that lies `value` bytes into its struct frame */
	OP_RESULT,
	OP_CALLER, /* the return address */
	OP_DURATION,
	OP_ERRNO,
	OP_PID,
	OP_TID,
	OP_THREAD_NAME,	  /* the address of a string */
	OP_FUNCTION_NAME, /* the same, for the function that holds the address `a` */
	OP_THREAD_DATA,	  /* where the thread's data lies, of the library whose dynamic section is at `a` */
	OP_GO_TEXT, /* the address of what shows the interface whose words are `a` and `b`; `size` has go_text flags */
	OP_AMBIGUOUS, /* null, and the report says that a value needs a type */
	OP_UNDER, /* of the innermost call of the target of --under: that `size` of enum under_part, of column `value`
		   */

	OP_LOAD,   /* `size` bytes at a + value, or null */
	OP_EXTEND, /* the low `size` bits of `a` */
	OP_ADD,
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_DIVIDE, /* this and the next give null if `b` is 0 */
	OP_REMAINDER,
	OP_SHIFT_LEFT, /* a shift by 64 or more shifts everything out */
	OP_SHIFT_RIGHT,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_EQUAL, /* these two compare the numbers exactly, whatever their signs */
	OP_LESS,
	OP_MATCH, /* whether the string at `a`, of at most `b` bytes, fits a pattern */

	/* These need the full hit path. */
	OP_REGISTER,	   /* 8 bytes, from byte `size`, of the register that arch_register_number() calls `value` */
	OP_IS_FROM,	   /* whether the call was made in the module that --from names */
	OP_INNER_CALLER,   /* as OP_CALLER, inside a function. With `value`, the site starts an inlined copy */
	OP_FLOAT_ARGUMENT, /* the bits of arch_get_float(value, size), as a number of that size */
	OP_WIDEN_FLOAT,	   /* from a float's bits to a double's */
	OP_NARROW_FLOAT,
	OP_TO_FLOAT,
	OP_TO_INTEGER, /* null if it does not fit */
	OP_FLOAT_ADD,
	OP_FLOAT_SUBTRACT,
	OP_FLOAT_MULTIPLY,
	OP_FLOAT_DIVIDE,
	OP_FLOAT_EQUAL,
	OP_FLOAT_LESS,
	OP_FLOAT_AT_MOST,

	/* Only nodes have these. They compute no operand that they do not need. */
	OP_SELECT,  /* a ? b : c */
	OP_OR_ELSE, /* `a`, or `b` if that is null */

	/* Only steps have these. */
	OP_JUMP,
	OP_JUMP_IF_ZERO,
	OP_SAVE, /* keeps `a` for the return, in slot `size` */
	OP_RESTORE,
	OP_PUT_NUMBER, /* gives column `value` to the event */
	OP_PUT_TEXT,   /* with operands as for OP_MATCH */
	OP_PUT_BAD,    /* the address that a load last failed at */
	OP_PASS,
	OP_REJECT,
	OPERATIONS
};

enum under_part { UNDER_IS_OPEN, UNDER_BITS, UNDER_TEXT, UNDER_LENGTH };

enum go_text { GO_TEXT_LENGTH = 1, GO_TEXT_HAS_METHODS = 2 };

enum operation_flag {
	A_IS_SIGNED = 1,
	B_IS_SIGNED = 2,
	ENDS_AT_NUL = 4, /* for a string */
	FOLLOWS_STACK =
		128, /* both operands are pointers; for OP_RESTORE, it is one, and moves with a goroutine's stack */

	/* Only steps have these. Each saves a step. */
	A_IS_ARGUMENT = 8, /* `a` is the number of an argument, not of a register */
	MUST_HOLD = 16,	   /* a comparison that is false jumps, as if it were null */
	EXTENDS_SIGN = 32, /* for a load */
	HAS_NO_LIMIT = 64, /* a string has no operand `b` */
};

static inline bool operation_reads_call(enum operation operation)
{
	return operation == OP_ARGUMENT || operation == OP_STACK_ARGUMENTS || operation == OP_FLOAT_ARGUMENT ||
	       operation == OP_REGISTER || operation == OP_GO_REGISTER || operation == OP_RESULT;
}

static inline bool operation_needs_full_path(enum operation operation)
{
	return operation >= OP_REGISTER && operation <= OP_FLOAT_AT_MOST;
}
