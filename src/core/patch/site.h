/* The code that was made for a site, and the code that its patch hides. */
#pragma once

#include "core/hit/hook.h"
#include "core/modules/module.h"

struct detour *site_add_detour(struct site *site, struct detour detour);
void site_drop_detour(struct detour **link);

/* The site's hop at this address, once claimed. */
struct detour *site_hop(const struct site *site, uintptr_t address);

/* Copies code as it is without our patches. */
void read_unpatched(uintptr_t address, uint8_t *bytes, size_t size);

/* The same for up to `size` bytes of a module's text. Returns how many. */
size_t read_module_code(const struct module *module, uintptr_t address, uint8_t *bytes, size_t size);
