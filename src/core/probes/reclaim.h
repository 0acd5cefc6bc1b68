/* Frees what was unlinked when no detach is there to wait for it: each operation frees what no thread can still see. */
#pragma once

#include "core/hit/hook.h"

extern struct probe *retired_probes;

/* Frees a removed probe at once, or once no thread can see it; and likewise groups. */
void probe_free(struct probe *probe);
void probe_retire(struct probe *probe);
void group_retire(struct module_hooks *group);
void free_retired(void);
