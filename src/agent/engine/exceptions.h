/* Ends a call at the moment that an exception, a panic or a cancellation leaves it. */
#pragma once

#include <stdint.h>

/* Makes the return stubs hear of the unwinders that cross them. `tables` are their unwind tables. */
void exceptions_watch(uint8_t *tables);

#define LLVM_UNWINDER "libunwind.so.1"

/* The same for LLVM's unwinder, if that is loaded by now. It takes a probe, which exceptions_stop() removes. */
void exceptions_watch_landings(void);

/* From now on, landings are watched in every unwinder. */
void exceptions_expect_watched_calls(void);
void exceptions_stop(void);
