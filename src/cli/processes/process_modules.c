#include "cli/processes/process_modules.h"

#include <stdlib.h>

#include "core/modules/dynamic.h"
#include "core/modules/symbols.h"

#define MODULES_MAX 65536
#define NAMESPACES_MAX 16 /* glibc's limit */

static struct process_modules *linked;

static uint64_t key_of(struct module_key key)
{
	return hash_bytes(HASH_SEED, &key, sizeof key) | 1;
}

struct mirror *known_mirror(const struct hash_map *known, struct module_key key)
{
	return (struct mirror *)hash_map_get(known, key_of(key));
}

static uint64_t hash_module(uint64_t hash, const struct process_module *module)
{
	const struct module_question *question = &module->question;
	const uint32_t facts[] = {module->mirror ? module->mirror->number : 0, question->is_new, question->is_main,
				  question->is_dependency, question->is_apart};

	hash = hash_bytes(hash, facts, sizeof facts);
	hash = hash_bytes(hash, module->path, strlen(module->path) + 1);
	hash = hash_bytes(hash, module->name, strlen(module->name) + 1);
	return hash_bytes(hash, module->loaded_as, strlen(module->loaded_as) + 1);
}

static bool read_module(struct process_module *module, struct message *message)
{
	const struct module_question *question = MESSAGE_TAKE(message, struct module_question, 1);

	module->path = message_take_string(message);
	module->name = message_take_string(message);
	module->loaded_as = message_take_string(message);
	if (!module->loaded_as)
		return false;
	module->question = *question;
	return true;
}

/* A file that is loaded in several namespaces has a mirror for each. */
static struct mirror *unused_mirror(const struct process_modules *process, const struct process_module *module,
				    struct asker *asker)
{
	for (unsigned copy = 0; copy < NAMESPACES_MAX; copy++) {
		struct mirror *mirror = mirror_find(asker, &module->question, module->path, copy);

		if (!mirror || process_module_index(process, mirror->module) == NO_MODULE)
			return mirror;
	}
	return NULL;
}

/* The program may have written any byte where a flag belongs. */
static void take_runtime(struct runtime *runtime, const struct runtime *given)
{
	uint8_t *bytes = memcpy(runtime, given, sizeof *runtime);

	for (size_t at = offsetof(struct runtime, knows_errno); at < sizeof *runtime; at++)
		bytes[at] = bytes[at] != 0;
}

bool process_modules_read(struct process_modules *process, const struct sites_question *question,
			  struct message *message, struct asker *asker, struct hash_map *known)
{
	*process = (struct process_modules){.hash = HASH_SEED, .choice_count = question->choice_count};
	take_runtime(&process->runtime, &question->runtime);
	process->hash = hash_bytes(process->hash, &question->runtime, sizeof question->runtime);
	for (uint32_t i = 0; i < question->module_count; i++) {
		struct process_module *module =
			i < MODULES_MAX ? VEC_PUSH(&process->list, struct process_module) : NULL;
		uint64_t *remembered = module && read_module(module, message)
					       ? hash_map_put(known, key_of(module->question.key))
					       : NULL;

		if (!remembered)
			return false;
		module->mirror = module->question.is_new ? NULL : (struct mirror *)*remembered;
	}
	VEC_EACH(&process->list, struct process_module, module) {
		uint64_t *remembered = hash_map_put(known, key_of(module->question.key));

		if (!remembered)
			return false;
		if (!module->mirror)
			module->mirror = unused_mirror(process, module, asker);
		*remembered = (uintptr_t)module->mirror;
		process->hash = hash_module(process->hash, module);
	}
	process->choices = MESSAGE_TAKE(message, struct ifunc_choice, process->choice_count);
	if (process->choices)
		process->hash =
			hash_bytes(process->hash, process->choices, process->choice_count * sizeof *process->choices);
	return process->choices;
}

void process_modules_free(struct process_modules *process)
{
	vec_free(&process->list);
	vec_free(&process->unknown_choices);
	linked = NULL;
	modules = NULL;
}

/* The loader lists the program, its preloads, and then what those need. */
size_t process_modules_initial(const struct process_modules *process)
{
	size_t count = MIN(process_module_count(process), 1);

	for (size_t user = 0; user < count; user++) {
		const struct mirror *mirror = process_module(process, user)->mirror;

		for (size_t i = count; mirror && i < process_module_count(process); i++)
			if (!process_module(process, i)->question.is_apart &&
			    (dynamic_needs(mirror->module, process_module(process, i)->name) ||
			     dynamic_needs(mirror->module, process_module(process, i)->loaded_as)))
				count = i + 1;
	}
	return count;
}

uint32_t process_module_index(const struct process_modules *process, const struct module *module)
{
	for (size_t i = 0; i < process_module_count(process); i++)
		if (process_module(process, i)->mirror && process_module(process, i)->mirror->module == module)
			return i;
	return NO_MODULE;
}

static uintptr_t ifunc_choice(const struct module *module, uintptr_t resolver)
{
	struct ifunc_choice wanted = {process_module_index(linked, module), resolver - module->low};

	for (const struct ifunc_choice *choice = linked->choices; choice < linked->choices + linked->choice_count;
	     choice++) {
		const struct mirror *chosen;

		if (choice->module != wanted.module || choice->resolver != wanted.resolver)
			continue;
		chosen = choice->chosen_module < process_module_count(linked)
				 ? process_module(linked, choice->chosen_module)->mirror
				 : NULL;
		return chosen && chosen->is_linked && module_holds(chosen->module, chosen->module->low + choice->chosen)
			       ? chosen->module->low + choice->chosen
			       : 0;
	}
	vec_append(&linked->unknown_choices, &wanted, sizeof wanted);
	return 0;
}

void process_modules_want_imports(const struct module *user)
{
	struct module *libc = module_libc();

	for (uint32_t import = 1; libc && import < user->tables[EXPORTED].count; import++) {
		struct symbol wanted = symbol_get(user, import);

		for (uint32_t number = 0;
		     wanted.elf->st_shndx == SHN_UNDEF && (number = symbol_find_export(libc, wanted.name, number));) {
			struct symbol symbol = symbol_get(libc, number);

			if (ELF64_ST_TYPE(symbol.elf->st_info) == STT_GNU_IFUNC && !symbol_is_old(libc, symbol))
				ifunc_choice(libc, libc->bias + symbol.elf->st_value);
		}
	}
}

static void rename_to(char **name, const char *text)
{
	char *copy = strcmp(*name, text) != 0 ? strdup(text) : NULL;

	if (copy) {
		free(*name);
		*name = copy;
	}
}

/* One file may go by other names in other processes. */
static void describe(struct module *module, const struct process_module *described, bool is_new)
{
	rename_to(&module->path, described->path);
	rename_to(&module->name, described->name);
	rename_to(&module->loaded_as, described->loaded_as);
	module->is_main = described->question.is_main;
	module->is_vdso = described->question.is_vdso;
	module->is_dependency = described->question.is_dependency;
	module->is_apart = described->question.is_apart;
	module->serial = is_new ? NEW_SERIAL : OLD_SERIAL;
	module->ifunc_choice = ifunc_choice;
	if (module->is_main)
		module->entry_point = module->bias + ((const Elf64_Ehdr *)module->file.image.data)->e_entry;
}

void process_modules_link(struct process_modules *process, size_t count, size_t first_new)
{
	struct module **end = &modules;

	VEC_EACH(&process->list, const struct process_module, module)
		if (module->mirror)
			module->mirror->is_linked = false;
	for (size_t i = 0; i < count; i++) {
		const struct process_module *module = process_module(process, i);

		if (!module->mirror || module->mirror->is_linked)
			continue;
		describe(module->mirror->module, module, i >= first_new && module->question.is_new);
		if (!module->mirror->label)
			module->mirror->label = strdup(module->name);
		module->mirror->is_linked = true;
		*end = module->mirror->module;
		end = &(*end)->next;
	}
	*end = NULL;
	linked = process;
}
