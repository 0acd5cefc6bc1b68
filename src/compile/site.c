#include "compile/site.h"

const struct scope *scope_of(struct asked_site *site)
{
	static const struct scope empty;

	if (!site->knows_scope)
		site->scope = site->find_scope ? site->find_scope(site) : NULL;
	site->knows_scope = true;
	return site->scope ? site->scope : &empty;
}
