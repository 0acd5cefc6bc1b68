#include "report/errno_origin.h"

#include "base/libc_names.h"
#include "base/target_syntax.h"
#include "report/totals.h"

/* Among the keys for errno's values. */
#define UNKNOWN_ORIGINS UINT16_MAX

/* From these, -1 is also an ordinary result: less, not found, or no more. */
static const char *const minus_one_is_ordinary[] = {
	"*cmp*",     "*coll*",	     "strto*",	    "wcsto*",	   "ato*",   "*getc",	"*getc_*",   "*getchar*",
	"*getw*",    "getline",	     "getdelim",    "*flow",	   "*scanf", "getopt*", "getsubopt", "to[lu]*",
	"inet_addr", "inet_network", "*rand*48*",   "getpriority", "nice",   "sysconf", "*pathconf", "ptrace",
	"mktime",    "timegm",	     "[hn]to[nh]*", "unget*",	   "fwide",  "btowc",	"wctob",     "wc*width",
	"re_*",	     "rpmatch",	     "getaddrinfo", "getnameinfo", NULL,
};

/* A null pointer mostly means that nothing was found. From these it is always an error. */
static const char *const null_is_error[] = {
	"f*open*",
	"open*",
	"popen",
	"tmpfile*",
	"mkdtemp",
	"*alloc",
	"memalign",
	"reallocarray",
	"str*dup",
	"realpath",
	"canonicalize_file_name",
	"getcwd",
	"get_current_dir_name",
	"ttyname",
	"ptsname",
	"setmntent",
	"inet_ntop",
	"newlocale",
	NULL,
};

static bool is_in_libc(const struct listed_function *function)
{
	return names_libc(function->module) || names_former_libc_part(function->module);
}

static bool always_sets_errno(const struct listed_function *function, bool returned_null)
{
	const char *name = function->name + strspn(function->name, "_");

	return is_in_libc(function) &&
	       (returned_null ? matches_any_glob(name, null_is_error) : !matches_any_glob(name, minus_one_is_ordinary));
}

enum errno_origin errno_origin_of(struct reporter *reporter, uint32_t function, bool returned_null, int before,
				  int after)
{
	enum { UNKNOWN, SETS_IT, HAS_SET_IT, MAY_NOT };
	const struct listed_function *listed = &reporter->catalog->functions[function];
	uint64_t *habit = total_at(reporter, &reporter->errno_habits, total_key(function, (uint16_t)after));

	if (!*habit)
		*habit = always_sets_errno(listed, returned_null) ? SETS_IT : MAY_NOT;
	if (before != after && !is_in_libc(listed))
		*habit = HAS_SET_IT;
	if (before == after && LOAD(listed->has_other_errno))
		return ERRNO_NOT_SET;
	if (before != after || *habit == SETS_IT)
		return ERRNO_SET;
	if (*habit == HAS_SET_IT)
		return ERRNO_STILL;
	if (after && !is_in_libc(listed))
		++*total_at(reporter, &reporter->errno_habits, total_key(function, UNKNOWN_ORIGINS));
	return ERRNO_NOT_SET;
}

uint64_t errno_unknown_origins(const struct reporter *reporter, uint32_t function)
{
	return hash_map_get(&reporter->errno_habits, total_key(function, UNKNOWN_ORIGINS));
}
