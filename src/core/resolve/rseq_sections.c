#include "core/resolve/rseq_sections.h"

#include <linux/rseq.h>
#include <stdlib.h>

#include "arch/arch.h"
#include "base/fetch_ahead.h"
#include "base/util.h"
#include "core/modules/dynamic.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"
#include "core/modules/symbols.h"

#define FLAGS_KNOWN 7
#define SECTION_BYTES_MAX 4096
#define SIGNATURE_REACH 64 /* past a function's end, for a handler that follows it */
#define PIECE_BYTES (2 << 20)

/* Searching a larger segment would slow every start, so that waits for a sign of rseq, or a site inside a function. */
#define SEGMENT_SEARCHED_MAX (1 << 20)

/* Data that may be a descriptor. */
struct candidate {
	uint64_t address;
	struct rseq_section section;
	bool is_listed;
};

static bool is_code(const struct module *module, uint64_t address)
{
	return module_segment(module, module->bias + address, PF_X);
}

static bool is_relocated(const struct module *module)
{
	return ((const Elf64_Ehdr *)module->file.image.data)->e_type != ET_EXEC;
}

/* A pointer may be 0 until it is relocated. */
static bool may_be_descriptor(const struct module *module, const struct rseq_cs *section)
{
	return !section->version && section->flags <= FLAGS_KNOWN && section->post_commit_offset &&
	       section->post_commit_offset <= SECTION_BYTES_MAX &&
	       (section->start_ip ? is_code(module, section->start_ip) && is_code(module, section->abort_ip)
				  : !section->abort_ip && is_relocated(module));
}

static bool add_candidates(const struct module *module, const Elf64_Phdr *segment, struct vec *candidates)
{
	const struct elf_file *file = &module->file;
	uint64_t end = segment->p_vaddr + segment->p_filesz;
	struct rseq_cs section;

	for (uint64_t at = align_up(segment->p_vaddr, sizeof section); at + sizeof section <= end;
	     at += sizeof section) {
		bool is_listed = at - file->rseq_address < file->rseq_table.size;
		size_t offset = segment->p_offset + (at - segment->p_vaddr);

		/* Nothing else here reads most of a large segment of data. */
		if (offset % PIECE_BYTES < sizeof section &&
		    offset - segment->p_offset > PIECE_BYTES + sizeof section && !(segment->p_flags & PF_X))
			elf_file_let_go(file, align_down(offset, PIECE_BYTES) - PIECE_BYTES, PIECE_BYTES);
		fetch_ahead(file->image.data + offset);
		memcpy(&section, file->image.data + offset, sizeof section);
		if (((is_listed && !section.version) || may_be_descriptor(module, &section)) &&
		    !vec_append(candidates,
				&(struct candidate){at,
						    {section.start_ip, section.post_commit_offset, section.abort_ip},
						    is_listed},
				sizeof(struct candidate)))
			return false;
	}
	return true;
}

struct relocation {
	const struct module *module;
	const struct vec *candidates;
};

static int by_address(const void *address, const void *candidate)
{
	return COMPARE(*(const uint64_t *)address, ((const struct candidate *)candidate)->address);
}

static void relocate_word(void *context, uintptr_t word, uintptr_t target)
{
	const struct relocation *relocation = context;
	uint64_t at = word - relocation->module->bias, field = at % sizeof(struct rseq_cs), address = at - field;
	struct candidate *candidate;

	if (field != offsetof(struct rseq_cs, start_ip) && field != offsetof(struct rseq_cs, abort_ip))
		return;
	candidate = bsearch(&address, relocation->candidates->data, VEC_COUNT(relocation->candidates, struct candidate),
			    sizeof *candidate, by_address);
	if (candidate)
		*(field == offsetof(struct rseq_cs, start_ip) ? &candidate->section.start : &candidate->section.abort) =
			target - relocation->module->bias;
}

/* The kernel kills a thread whose abort handler does not follow the signature that glibc has registered. */
static const uint8_t *find_signature(struct code_view code)
{
	static const uint32_t signature = ARCH_RSEQ_SIGNATURE;

	return code.size ? memmem(code.bytes, code.size, &signature, sizeof signature) : NULL;
}

static bool is_signed(const struct module *module, const struct candidate *candidate)
{
	uintptr_t handler = module->bias + candidate->section.abort;

	return is_code(module, candidate->section.start) &&
	       find_signature(module_text(module, handler - RSEQ_SIGNATURE_SIZE, RSEQ_SIGNATURE_SIZE));
}

static bool add_section(struct module *module, struct rseq_section section)
{
	return vec_append(&module->rseq_sections, &section, sizeof section);
}

static bool is_described(const struct module *module, uint64_t abort)
{
	VEC_EACH(&module->rseq_sections, const struct rseq_section, section)
		if (section->abort == abort)
			return true;
	return false;
}

static bool is_known(const struct module *module, const struct rseq_section *wanted)
{
	VEC_EACH(&module->rseq_sections, const struct rseq_section, section)
		if (section->start == wanted->start && section->abort == wanted->abort)
			return true;
	return false;
}

/* Frees the candidates. */
static bool add_confirmed(struct module *module, struct vec *candidates, bool may_be_known)
{
	bool good = true;

	if (candidates->size)
		dynamic_pointers(module, relocate_word, &(struct relocation){module, candidates});
	VEC_EACH(candidates, const struct candidate, candidate)
		if ((candidate->is_listed || is_signed(module, candidate)) &&
		    !(may_be_known && is_known(module, &candidate->section)))
			good &= add_section(module, candidate->section);
	vec_free(candidates);
	return good;
}

enum extent { SEARCH_SMALL_DATA, SEARCH_LARGE_DATA, SEARCH_ALL };

static bool add_described(struct module *module, enum extent extent)
{
	struct vec candidates = {0};
	bool good = true;

	for (const Elf64_Phdr *segment = module->headers; segment < module->headers + module->header_count; segment++) {
		bool has_pointers = segment->p_flags & PF_W || !is_relocated(module);
		bool is_large = segment->p_filesz > SEGMENT_SEARCHED_MAX;

		if (segment->p_type == PT_LOAD &&
		    (extent == SEARCH_ALL || (has_pointers && is_large == (extent == SEARCH_LARGE_DATA))))
			good &= add_candidates(module, segment, &candidates);
	}
	return add_confirmed(module, &candidates, extent == SEARCH_LARGE_DATA) && good;
}

/* A descriptor may be filled in at run time. Then only the signature shows, and the section may be anywhere near. */
static bool add_undescribed(struct module *module, struct code_view code)
{
	for (const uint8_t *at = code.bytes;
	     (at = find_signature((struct code_view){at, code.size - (at - code.bytes)})); at++) {
		uint64_t start = code.address - module->bias, abort = start + (at - code.bytes) + RSEQ_SIGNATURE_SIZE;

		if (!is_described(module, abort))
			return add_section(module, (struct rseq_section){start + 1, code.size - 1, abort});
	}
	return true;
}

bool rseq_sections_load(struct module *module)
{
	bool imports, good;

	if (module->rseq_sections.size)
		return true;
	/* A program's copy of glibc's variable counts as exported. */
	imports = !module_is_system(module) &&
		  (symbol_is_imported(module, "__rseq_offset") || symbol_is_imported(module, "rseq_offset") ||
		   symbol_export(module, "__rseq_offset"));
	good = !module->file.image.data ||
	       add_described(module, imports || module->file.rseq_table.size ? SEARCH_ALL : SEARCH_SMALL_DATA);
	if (imports)
		EACH_FUNCTION(module, function)
			good = good && add_undescribed(module, function_code(module, function));
	if (good && add_section(module, (struct rseq_section){0}))
		return true;
	vec_free(&module->rseq_sections);
	return false;
}

/* A section starts at a function's entry only if that is handed the descriptor. */
static bool may_be_in_section(struct module *module, uintptr_t address)
{
	const struct function *function = function_at(module, address);
	uintptr_t start = function ? function_start(module, function) : 0;

	return function && (address - start >= ARCH_RSEQ_LEAD ||
			    find_signature(module_text(module, start, function->size + SIGNATURE_REACH)));
}

bool rseq_sections_load_for(struct module *module, uintptr_t address)
{
	if (module->has_all_rseq_sections || !module->file.image.data || !may_be_in_section(module, address))
		return true;
	module->has_all_rseq_sections = add_described(module, SEARCH_LARGE_DATA);
	return module->has_all_rseq_sections;
}
