/* Puts probes on the exits of Go functions, which is how their returns are seen. */
#pragma once

#include "agent/collect/collector.h"
#include "agent/engine/ask_sites.h"

/* They come before the probes on the entries, and go after them. */
int go_exits_attach(struct collector *collector, const struct sites *sites);
int go_exits_detach(struct collector *collector);

/* The worst that has just befallen one of a function's exits. A branch, if it has none. */
enum probe_method go_exits_method(uint32_t function);
