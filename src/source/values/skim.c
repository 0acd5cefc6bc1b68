#include "source/values/skim.h"

#include "base/util.h"
#include "base/vec.h"

#define CODES_MAX (1 << 20)
#define VARIES (-1)

/* Steps over a run of attributes of fixed sizes, and then over one that is wanted or whose size varies. */
struct step {
	uint32_t gap;
	uint16_t name, form;
	int8_t size;
	uint8_t kept_as; /* or SKIMMED_COUNT */
};

/* What an abbreviation's code stands for. */
struct layout {
	uint32_t first_step, step_count, tail;
	uint16_t tag; /* 0 until it is first met */
	bool has_children;
};

struct skimmer {
	const uint8_t *start, *at, *end;
	Dwarf_Half version;
	uint8_t address_size, offset_size;
	struct vec layouts, steps;
};

static int form_size(const struct skimmer *skimmer, unsigned form)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_flag:
	case DW_FORM_ref1:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
		return 2;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
		return 4;
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_strx1 ... DW_FORM_strx4:
		return (int)form - DW_FORM_strx1 + 1;
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return (int)form - DW_FORM_addrx1 + 1;
	case DW_FORM_addr:
		return skimmer->address_size;
	case DW_FORM_ref_addr:
		return skimmer->version == 2 ? skimmer->address_size : skimmer->offset_size;
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return skimmer->offset_size;
	default:
		return VARIES;
	}
}

/* The position may go one byte past the end, which says that the unit is cut short. */
static void advance(struct skimmer *skimmer, uint64_t size)
{
	bool fits = skimmer->at <= skimmer->end && size <= (uint64_t)(skimmer->end - skimmer->at);

	skimmer->at = fits ? skimmer->at + size : skimmer->end + 1;
}

static uint64_t take_fixed(struct skimmer *skimmer, size_t size)
{
	uint64_t number = 0;

	advance(skimmer, size);
	if (skimmer->at <= skimmer->end)
		memcpy(&number, skimmer->at - size, size);
	return number;
}

static uint64_t take_leb128(struct skimmer *skimmer)
{
	uint64_t number = 0;

	for (unsigned shift = 0; skimmer->at < skimmer->end; shift += 7) {
		number |= shift < 64 ? (uint64_t)(*skimmer->at & 0x7f) << shift : 0;
		if (*skimmer->at++ < 0x80)
			return number;
	}
	advance(skimmer, 1);
	return 0;
}

static void skip_varying(struct skimmer *skimmer, unsigned form)
{
	switch (form) {
	case DW_FORM_string:
		advance(skimmer, skimmer->at < skimmer->end
					 ? strnlen((const char *)skimmer->at, skimmer->end - skimmer->at) + 1
					 : 1);
		break;
	case DW_FORM_block1:
	case DW_FORM_block2:
	case DW_FORM_block4:
		advance(skimmer, take_fixed(skimmer, form == DW_FORM_block1 ? 1 : form == DW_FORM_block2 ? 2 : 4));
		break;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		advance(skimmer, take_leb128(skimmer));
		break;
	case DW_FORM_sdata:
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		take_leb128(skimmer);
		break;
	default:
		advance(skimmer, UINT64_MAX);
	}
}

static enum skimmed_attribute kept_as(unsigned name)
{
	static const uint16_t names[SKIMMED_COUNT] = {
		[SKIMMED_NAME] = DW_AT_name,
		[SKIMMED_ORIGIN] = DW_AT_abstract_origin,
		[SKIMMED_DECLARATION] = DW_AT_declaration,
		[SKIMMED_SIZE] = DW_AT_byte_size,
		[SKIMMED_LINE] = DW_AT_decl_line,
		[SKIMMED_CONSTANT] = DW_AT_const_value,
		[SKIMMED_LOCATION] = DW_AT_location,
		[SKIMMED_SIBLING] = DW_AT_sibling,
	};
	enum skimmed_attribute which = SKIMMED_NAME;

	while (which < SKIMMED_COUNT && names[which] != (name == DW_AT_specification ? DW_AT_abstract_origin : name))
		which++;
	return which;
}

static bool read_layout(struct skimmer *skimmer, Dwarf_Die die, struct layout *layout)
{
	int tag = dwarf_tag(&die);
	unsigned name, form;

	if (tag <= 0 || tag > DW_TAG_hi_user)
		return false;
	*layout = (struct layout){VEC_COUNT(&skimmer->steps, struct step), 0, 0, tag, dwarf_haschildren(&die) > 0};
	for (size_t i = 0; dwarf_getabbrevattr(die.abbrev, i, &name, &form, NULL) == 0; i++) {
		struct step step = {layout->tail, name, form, (int8_t)form_size(skimmer, form), kept_as(name)};

		if (step.size != VARIES && step.kept_as == SKIMMED_COUNT) {
			layout->tail += step.size;
			continue;
		}
		if (!vec_append(&skimmer->steps, &step, sizeof step))
			return false;
		layout->step_count++;
		layout->tail = 0;
	}
	return true;
}

static const struct layout *layout_of(struct skimmer *skimmer, uint64_t code, const Dwarf_Die *die)
{
	size_t count = VEC_COUNT(&skimmer->layouts, struct layout);
	struct layout *layout;

	if (code >= count && (code > CODES_MAX || !vec_grow(&skimmer->layouts, (code + 1 - count) * sizeof *layout)))
		return NULL;
	layout = VEC_AT(&skimmer->layouts, struct layout, code);
	return layout->tag || read_layout(skimmer, *die, layout) ? layout : NULL;
}

static void read_attributes(struct skimmer *skimmer, const struct layout *layout, struct skimmed *skimmed)
{
	skimmed->tag = layout->tag;
	skimmed->present = 0;
	for (uint32_t i = 0; i < layout->step_count; i++) {
		const struct step *step = VEC_AT(&skimmer->steps, struct step, layout->first_step + i);

		advance(skimmer, step->gap);
		if (step->kept_as != SKIMMED_COUNT) {
			Dwarf_Attribute *kept = &skimmed->attributes[step->kept_as];

			skimmed->present |= 1U << step->kept_as;
			*kept = (Dwarf_Attribute){step->name, step->form, (uint8_t *)skimmer->at, skimmed->die.cu};
			/* Its value lies in the abbreviation. */
			if (step->form == DW_FORM_implicit_const)
				dwarf_attr(&skimmed->die, step->name, kept);
		}
		if (step->size == VARIES)
			skip_varying(skimmer, step->form);
		else
			advance(skimmer, step->size);
	}
	advance(skimmer, layout->tail);
}

static bool jump_to_sibling(struct skimmer *skimmer, struct skimmed *skimmed)
{
	const Dwarf_Attribute *sibling = skimmed_attribute(skimmed, SKIMMED_SIBLING);
	uint32_t offset, here = skimmer->at - skimmer->start;

	if (!sibling || sibling->form != DW_FORM_ref4)
		return false;
	memcpy(&offset, sibling->valp, sizeof offset);
	if (offset > here)
		advance(skimmer, offset - here);
	return offset > here;
}

static bool skim(struct skimmer *skimmer, Dwarf_CU *cu, skim_visitor *visit, void *context)
{
	size_t depth = 0, passed = SIZE_MAX; /* the depth of the DIE whose children are not visited */
	struct skimmed skimmed;

	do {
		const struct layout *layout;
		enum skim_next next = SKIM_INTO;
		uint64_t code;

		skimmed.die = (Dwarf_Die){(void *)skimmer->at, cu};
		code = take_leb128(skimmer);
		if (!code) {
			depth -= depth > 0;
			continue;
		}
		if (!(layout = layout_of(skimmer, code, &skimmed.die)))
			return false;
		read_attributes(skimmer, layout, &skimmed);
		if (skimmer->at > skimmer->end)
			return false;
		if (depth && depth <= passed) {
			skimmed.depth = depth;
			next = visit(&skimmed, context);
			passed = next == SKIM_PAST ? depth : SIZE_MAX;
		}
		if (next == SKIM_STOP)
			return false;
		depth += layout->has_children && !(passed <= depth && jump_to_sibling(skimmer, &skimmed));
	} while (depth && skimmer->at < skimmer->end);
	return skimmer->at <= skimmer->end;
}

bool skim_unit(Dwarf_Die *unit, skim_visitor *visit, void *context)
{
	struct skimmer skimmer = {(const uint8_t *)unit->addr - dwarf_cuoffset(unit), unit->addr};
	Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
	Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit), end;
	uint64_t signature;
	Dwarf_Die last;
	uint8_t type;
	bool is_whole;

	/* Before DWARF 5, type units have a section of their own. libdw knows no DIE beyond a section's end. */
	if (dwarf_cu_info(unit->cu, &skimmer.version, &type, NULL, NULL, NULL, &skimmer.address_size,
			  &skimmer.offset_size) ||
	    dwarf_next_unit(dwarf, start, &end, NULL, NULL, NULL, NULL, NULL,
			    skimmer.version < 5 && type == DW_UT_type ? &signature : NULL, NULL) ||
	    end <= start + dwarf_cuoffset(unit) ||
	    !dwarf_die_addr_die(dwarf, (uint8_t *)skimmer.start + (end - start) - 1, &last) || last.cu != unit->cu)
		return false;
	skimmer.end = skimmer.start + (end - start);
	is_whole = skim(&skimmer, unit->cu, visit, context);
	vec_free(&skimmer.layouts);
	vec_free(&skimmer.steps);
	return is_whole;
}
