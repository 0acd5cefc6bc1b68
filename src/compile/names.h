/* What a name means at a site. */
#pragma once

#include "compile/site.h"
#include "language/value.h"

#define WHY_SIZE 900

/*
 * A spec's names come first, and then argN, retval, errno, duration, tid and errno's values. The program's own follow,
 * but pid, thread and caller come before its globals. Returns false, and says why if `why` is not NULL, for one that is
 * unknown or has no location.
 */
bool find_name(struct asked_site *site, const char *name, enum moment moment, struct value *found, char why[WHY_SIZE]);

/* A call's names are its spec's, its parameters and its locals, even those that have no location. */
enum name_origin { NAME_UNKNOWN, NAME_OF_CALL, NAME_OTHER };
enum name_origin name_origin(struct asked_site *site, const char *name);

/* One of the spec's fields, or RESULT. It fails if it is a marker's argument that does not exist. */
bool field_value(struct asked_site *site, size_t index, struct value *found, char why[WHY_SIZE]);

/* A parameter of the scope, with its length if it is a buffer. */
struct value parameter_value(struct asked_site *site, size_t index);

/* Appends a name to a list in a message, if there is room. */
void list_name(char why[WHY_SIZE], const char *name);

/* A parameter, a local or a member of `this`. It makes no search of the globals. */
bool is_local_name(struct asked_site *site, const char *name);
