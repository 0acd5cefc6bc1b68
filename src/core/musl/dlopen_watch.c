/*
 * probes/dlopen_watch.h for musl. Its loader tells debuggers under a lock that an operation needs, and so does fork().
 * So we wait for dlopen() to release that lock, which is the last thing that it does before the constructors.
 */
#include "core/probes/dlopen_watch.h"

#include <link.h>
#include <pthread.h>

#include "core/hit/return_stubs.h"
#include "core/modules/symbols.h"
#include "core/probes/stand_ins.h"
#include "core/process/operation.h"

static struct probe *probe;
static void (*on_load)(void);
static int (*libc_unlock)(pthread_rwlock_t *lock);
static pthread_rwlock_t *loader_lock;
static bool is_learning;
static uintptr_t dlopen_start, dlopen_size;

static int unlock(pthread_rwlock_t *lock)
{
	int result;

	if (LOAD(is_learning) && operation_running())
		STORE(loader_lock, lock);
	if (lock != LOAD(loader_lock) ||
	    real_caller((uintptr_t)__builtin_return_address(0)) - dlopen_start >= dlopen_size)
		return libc_unlock(lock);
	result = libc_unlock(lock);
	if (!operation_running())
		on_load();
	return result;
}

static int pass_over(struct dl_phdr_info *info, size_t size, void *context)
{
	(void)info;
	(void)size;
	(void)context;
	return 0;
}

/* dlopen() releases several locks. The one that we want is the one that dl_iterate_phdr() takes. */
static void learn_loader_lock(void)
{
	STORE(is_learning, true);
	iterate_loaded_objects(pass_over, NULL);
	STORE(is_learning, false);
}

int dlopen_watch_start(void (*loaded)(void))
{
	static const struct stand_in function = {"libc.so.6:pthread_rwlock_unlock",
						 {(void *)unlock, (void **)&libc_unlock}};
	struct module *libc = module_libc();
	int error;

	on_load = loaded;
	if (!probe && libc) {
		const Elf64_Sym *symbol = symbol_get(libc, symbol_find(libc, "dlopen", 0)).elf;

		dlopen_start = libc->bias + symbol->st_value;
		dlopen_size = symbol->st_size;
	}
	error = stand_ins_attach(&function, 1, &probe);
	if (!error && !loader_lock)
		learn_loader_lock();
	return error;
}

void dlopen_watch_stop(void)
{
	stand_ins_detach(&probe);
}
