/* Puts a probe's hooks on their sites and takes them off. These take the groups from `first` up to `end`. */
#pragma once

#include "core/group.h"

/* Gives the probe groups for these matches, patched if it is armed. With `strict`, one refusal fails the whole. */
int groups_add(struct probe *probe, struct vec *matches, bool strict);

/* Brings their sites' text in line with the probe's `armed`. */
int groups_patch(struct probe *probe, struct group *first, struct group *end, bool strict);

/* Starts or stops their counts and semaphores, and picks their sites' routines again. */
void groups_switch(struct group *first, struct group *end, bool on);

void groups_unlink(struct group *first, struct group *end);
