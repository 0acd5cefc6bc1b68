/*
 * Some functions look at their return address, as dlsym() does, or return twice. They cannot take a return probe. And
 * when a probed function tail-calls one, a guard at its entry must put the real return address back.
 */
#pragma once

#include "core/resolve.h"

/* Gives a refusal to each match that cannot take a return probe, and lists the guards that the others need. */
int check_returns(struct vec *matches, struct vec *guards);
