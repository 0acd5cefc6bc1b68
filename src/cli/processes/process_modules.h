/* A process's modules as it has described them, and as the list that the core's resolver goes through. */
#pragma once

#include "base/hash_map.h"
#include "cli/processes/mirror.h"

struct process_module {
	struct module_question question;
	const char *path, *name, *loaded_as; /* in the question */
	struct mirror *mirror;		     /* NULL if it cannot be read */
};

struct process_modules {
	struct vec list;
	const struct ifunc_choice *choices;
	size_t choice_count;
	struct vec unknown_choices; /* of struct ifunc_choice: those that resolving has needed */
	struct runtime runtime;
	uint64_t hash; /* of all that an answer depends on */
};

/* Reads them from a question. `known` is the channel's own, and remembers each module's mirror. */
bool process_modules_read(struct process_modules *process, const struct sites_question *question,
			  struct message *message, struct asker *asker, struct hash_map *known);
void process_modules_free(struct process_modules *process);

struct mirror *known_mirror(const struct hash_map *known, struct module_key key);

/* How many of them came with the program. The rest came by dlopen(). */
size_t process_modules_initial(const struct process_modules *process);

/* Makes the first `count` the core's list. Those from `first_new` on that the process calls new get the serial
 * NEW_SERIAL. */
enum { OLD_SERIAL = 1, NEW_SERIAL };
void process_modules_link(struct process_modules *process, size_t count, size_t first_new);

/* The index of a module of that list, or NO_MODULE. */
uint32_t process_module_index(const struct process_modules *process, const struct module *module);

static inline size_t process_module_count(const struct process_modules *process)
{
	return VEC_COUNT(&process->list, struct process_module);
}

static inline struct process_module *process_module(const struct process_modules *process, size_t index)
{
	return VEC_AT(&process->list, struct process_module, index);
}

/* Adds to the unknown choices those of libc's IFUNCs that a linked module imports. */
void process_modules_want_imports(const struct module *user);
