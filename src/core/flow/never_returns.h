/* Tells the functions of the C and C++ libraries after whose call a compiler puts no more of the caller. */
#pragma once

#include "arch/exits.h"
#include "core/modules/module.h"

bool name_never_returns(const char *name);

/* The same for what an instruction calls, also through a linker's stub or an import's word. */
bool call_never_returns(const struct module *module, const struct flow_step *call);
