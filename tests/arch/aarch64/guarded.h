/* A library whose pages the loader guards with BTI, and whose functions sign their return addresses. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

typedef long step(long value);

/* Adds 1. It starts with `bti c`. */
step padded_leaf;

/* Return action(value) + 1. They start with `paciasp` and `pacibsp`; the second returns by `retab`. */
long signed_a(long value, step *action), signed_b(long value, step *action);

/* Calls signed_a() by a jump. */
long tail_calls(long value, step *action);

/* A signal handler that calls `in_handler`. */
void signed_signal_handler(int signal);
extern step *in_handler;

/* Is padded_leaf(), by an IFUNC whose resolver calls `in_resolver`. */
step bound_late;
extern step *in_resolver;

/* Returns action(value). Its unwind table says that the signed x30 lies where `value` does. */
long misdescribed(long value, step *action);

/* Returns its argument. Like clang's in a prologue, its unwind table does not say that x30 is signed. */
step signs_unannounced;

/* Signs x30 and returns 1. Its other end, at this offset, adds 10. Both authenticate x30. */
step authenticates;
#define OTHER_END 16

/* Enters authenticates() past its `paciasp`, with a wrong signature. */
step forges_signature;

/* Adds 2, after an indirect jump from offset 8 to the `bti j` at 12. */
step jumps_inside;

/* Returns 0, from a loop that starts just after its `bti c`. */
step counts_down;

/* Adds 3, and has no landing pad. */
step unpadded;

#ifdef __cplusplus
}
#endif
