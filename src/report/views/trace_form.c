#include "report/views/trace_form.h"

#include <stdlib.h>

static enum column_shape shape_of(const struct column *column)
{
	const struct type *type = column->type;

	if (column->member_count || type->list_form || type->variants)
		return SHAPE_OTHER;
	if (type->kind == TYPE_UNTYPED || (type->kind == TYPE_INTEGER && type->base == BASE_DECIMAL))
		return SHAPE_NUMBER;
	return type->target && type->target->kind == TYPE_FUNCTION ? SHAPE_OTHER : SHAPE_STRING;
}

static struct label put_head(struct out *out, const struct listed_function *function, bool json)
{
	if (json) {
		out_text(out, ",");
		out_json_names(out, function->module, function->name);
	} else {
		out_name(out, AS_TEXT, function->name);
	}
	out_text(out, json ? ",\"args\":{" : "(");
	return (struct label){0, out->text.size};
}

static struct label put_label(struct out *out, const struct column *column, bool is_first, bool json)
{
	size_t at = out->text.size;

	out_text(out, json ? (is_first ? "\"" : ",\"") : (is_first ? "" : ", "));
	out_name(out, json ? AS_JSON : AS_TEXT, column->name ? column->name : "");
	out_text(out, json ? "\":" : "=");
	return (struct label){at, out->text.size - at};
}

static const struct line_form *make_form(const struct listed_function *function, const struct compiled *compiled,
					 bool json)
{
	struct line_form *form = calloc(1, sizeof *form + compiled->column_count * sizeof *form->columns);
	struct out out = {.text.on_heap = true};

	if (!form)
		return NULL;
	form->compiled = compiled;
	form->head = put_head(&out, function, json);
	while (form->argument_count < compiled->column_count && !compiled->columns[form->argument_count].is_result)
		form->argument_count++;
	for (size_t i = 0; i < compiled->column_count; i++) {
		form->has_dropped |= compiled->columns[i].is_dropped;
		form->columns[i] = (struct column_form){put_label(&out, &compiled->columns[i], !i, json),
							shape_of(&compiled->columns[i])};
	}
	if (!out.error && vec_grow(&out.text, LABEL_SHORT)) {
		form->text = out.text.data;
		return form;
	}
	vec_free(&out.text);
	free(form);
	return NULL;
}

const struct line_form *line_form(const struct catalog *catalog, uint32_t function, uint32_t question, bool json)
{
	static struct hash_map forms = {.entries.on_heap = true};
	static const struct line_form *last;
	static uint64_t last_key;
	uint64_t key = (uint64_t)question << 33 | (uint64_t)function << 1 | json, *known;

	if (key == last_key && last)
		return last;
	catalog->functions[function].was_called = true;
	known = hash_map_put(&forms, key);
	if (known && !*known)
		*known = (uintptr_t)make_form(&catalog->functions[function], catalog_question(catalog, question), json);
	last_key = key;
	last = known ? (const struct line_form *)*known : NULL;
	return last;
}
