#include "query/allocators.h"

#include <stdio.h>

#include "base/util.h"
#include "query/complaint.h"
#include "query/spec_parser.h"

#define NAMES_MAX 12

/* Functions with the same parameters. */
struct shape {
	const char *parameters;
	const char *names[NAMES_MAX];
	bool frees;
	const char *columns; /* NULL if the parameters' names say it all */
};

/* clang-format off */
static const struct shape c_functions[] = {
	{"(size:u64)", {"malloc", "valloc", "pvalloc", "mallocx"}},
	{"(count:u64, size:u64)", {"calloc"}},
	{"(_, size:u64)", {"aligned_alloc", "memalign"}},
	{"(block:ptr, size:u64)", {"realloc", "rallocx"}},
	{"(block:ptr, count:u64, size:u64)", {"reallocarray"}},
	{"(out:ptr, _, size:u64) -> s32", {"posix_memalign"}, .columns = "size, after((u64)*out) * (retval == 0)"},
	{"(block:ptr)", {"free", "cfree", "free_sized", "free_aligned_sized", "dallocx", "sdallocx"}, .frees = true},
};

/* new and delete, for objects and for arrays: plain, with an alignment, with nothrow, and with both. */
static const struct shape operators[] = {
	{"(size:u64)", {"_Znwm", "_ZnwmSt11align_val_t", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_tRKSt9nothrow_t",
			"_Znam", "_ZnamSt11align_val_t", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_tRKSt9nothrow_t"}},
	{"(block:ptr)", {"_ZdlPv", "_ZdlPvSt11align_val_t", "_ZdlPvRKSt9nothrow_t", "_ZdlPvSt11align_val_tRKSt9nothrow_t",
			 "_ZdaPv", "_ZdaPvSt11align_val_t", "_ZdaPvRKSt9nothrow_t", "_ZdaPvSt11align_val_tRKSt9nothrow_t",
			 "_ZdlPvm", "_ZdlPvmSt11align_val_t", "_ZdaPvm", "_ZdaPvmSt11align_val_t"}, .frees = true},
};
/* clang-format on */

/* None; jemalloc's in C and in Rust; mimalloc's; tcmalloc's. Of two names for one function, the first is shown. */
static const char *const prefixes[] = {"", "je_", "_rjem_", "mi_", "tc_"};

/* With no spec, the names are those of the function's own parameters. */
static const char *columns_of(const struct spec *spec)
{
	static const char *const by_block_and_count[2][2] = {
		{"(u64)size, (u64)retval", "(u64)size, (u64)retval, 0, (u64)count"},
		{"(u64)size, (u64)retval, (u64)block", "(u64)size, (u64)retval, (u64)block, (u64)count"},
	};

	if (!spec->allocates)
		return "(u64)block";
	return by_block_and_count[spec_find_field(spec, "block") >= 0][spec_find_field(spec, "count") >= 0];
}

static bool add_shape(const struct shape *shape, const char *prefix, struct vec *specs)
{
	for (size_t i = 0; i < NAMES_MAX && shape->names[i]; i++) {
		struct spec spec;
		char text[160];

		snprintf(text, sizeof text, "*:%s%s%s", prefix, shape->names[i], shape->parameters);
		if (!spec_parse(text, &spec))
			return false;
		spec.is_implied = true;
		spec.allocates = !shape->frees;
		spec.columns = shape->columns ?: columns_of(&spec);
		if (!vec_append(specs, &spec, sizeof spec)) {
			spec_free(&spec);
			return complain("out of memory");
		}
	}
	return true;
}

static bool add_family(struct vec *specs)
{
	bool good = true;

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		for (size_t j = 0; j < COUNT_OF(c_functions); j++)
			good = good && add_shape(&c_functions[j], prefixes[i], specs);
	for (size_t i = 0; i < COUNT_OF(operators); i++)
		good = good && add_shape(&operators[i], "", specs);
	return good;
}

static bool check_spec(const struct spec *spec)
{
	const char *option = spec->allocates ? "--alloc" : "--free", *needed = spec->allocates ? "size" : "block";

	if (spec->lists_values && spec_find_field(spec, needed) < 0)
		return complain("%s %.100s: one of its values must be named %s, as in %s", option, spec->text, needed,
				spec->allocates ? "pool_get(_, size:u64)" : "pool_put(_, block:ptr)");
	if (spec->allocates && (spec->target.provider.text || spec->target.line || spec->target.offset))
		return complain("--alloc %.100s: it must be a function, whose result is the block", spec->text);
	return true;
}

static bool move_specs(struct vec *given, bool allocates, struct vec *specs)
{
	VEC_EACH(given, struct spec, spec) {
		spec->allocates = allocates;
		spec->columns = columns_of(spec);
		if (!check_spec(spec))
			return false;
		VEC_EACH(specs, const struct spec, earlier)
			if (strcmp(earlier->text, spec->text) == 0)
				return complain("%.100s is given twice; for a function that resizes, give --alloc both "
						"a block and a size",
						spec->text);
		if (!vec_append(specs, spec, sizeof *spec))
			return complain("out of memory");
		*spec = (struct spec){0};
	}
	return true;
}

bool allocators_make_specs(struct vec *allocators, struct vec *deallocators, struct vec *specs)
{
	if (!allocators->size)
		return deallocators->size ? complain("--free goes with --alloc") : add_family(specs);
	return move_specs(allocators, true, specs) && move_specs(deallocators, false, specs);
}
