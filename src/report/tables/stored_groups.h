/* Reads the groups that agents have stored in a channel. */
#pragma once

#include "report/tables/groups.h"
#include "report/view.h"

/* Adds a lane's tables to a set. */
void stored_groups_gather(const struct gathering *gathering, const struct lane *lane, struct group_set *set);
