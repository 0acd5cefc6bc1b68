#include "formats/pprof.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW_BITS (16 + 15)
#define CHUNK_BYTES 65536

/* The fields of pprof's messages. Those of one message may come in any order, so each is written at first need. */
enum { PROFILE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING };
enum { PROFILE_COMMENT = 13, PROFILE_DEFAULT_TYPE };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_END, MAPPING_FILE = 5 };
enum { MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

struct encoder {
	const struct profile *profile;
	struct out *out;
	z_stream zip;
	struct out pending;				      /* fields of the profile that are yet to be compressed */
	struct out text, inner, line, location, list, sample; /* messages in the making */
	struct hash_map strings, mappings, functions, locations; /* their ids */
};

static void put_varint(struct out *message, uint64_t value)
{
	uint8_t bytes[10];
	size_t size = 0;

	for (; value >= 0x80; value >>= 7)
		bytes[size++] = value | 0x80;
	bytes[size++] = value;
	out_bytes(message, bytes, size);
}

static void put_number(struct out *message, unsigned field, uint64_t value)
{
	put_varint(message, field << 3 | WIRE_VARINT);
	put_varint(message, value);
}

/* Empties `part`. */
static void put_part(struct out *message, unsigned field, struct out *part)
{
	put_varint(message, field << 3 | WIRE_BYTES);
	put_varint(message, part->text.size);
	out_bytes(message, part->text.data, part->text.size);
	message->error = message->error ?: part->error;
	part->text.size = 0;
}

static void compress_pending(struct encoder *encoder, int flush)
{
	uint8_t chunk[CHUNK_BYTES];

	encoder->zip.next_in = encoder->pending.text.data;
	encoder->zip.avail_in = encoder->pending.text.size;
	do {
		encoder->zip.next_out = chunk;
		encoder->zip.avail_out = sizeof chunk;
		deflate(&encoder->zip, flush);
		out_bytes(encoder->out, chunk, sizeof chunk - encoder->zip.avail_out);
	} while (!encoder->zip.avail_out);
	encoder->pending.text.size = 0;
	out_flush_if_full(encoder->out);
}

/* Sets *id, and returns whether it is a new one. Ids count from 1. */
static bool is_new(struct encoder *encoder, struct hash_map *ids, uint64_t key, uint64_t *id)
{
	uint64_t *known = hash_map_put(ids, key);

	*id = known ? *known : 0;
	if (!known)
		encoder->pending.error = ENOMEM;
	if (!known || *known)
		return false;
	*id = *known = ids->count;
	return true;
}

/* Tools print these strings as they are. */
static uint64_t string_id(struct encoder *encoder, const char *text)
{
	uint64_t id = 0;

	if (*text && is_new(encoder, &encoder->strings, hash_bytes(HASH_SEED, text, strlen(text)) | 1, &id)) {
		out_name(&encoder->text, AS_TEXT, text);
		put_part(&encoder->pending, PROFILE_STRING, &encoder->text);
	}
	return id;
}

/* A mapping that claims all its names keeps pprof from looking for its file. The addresses only keep them apart. */
static uint64_t mapping_id(struct encoder *encoder, const char *module)
{
	uint64_t file = string_id(encoder, module), id;

	if (!is_new(encoder, &encoder->mappings, file + 1, &id))
		return id;
	put_number(&encoder->inner, MAPPING_ID, id);
	put_number(&encoder->inner, MAPPING_START, id << 32);
	put_number(&encoder->inner, MAPPING_END, (id << 32) + 1);
	put_number(&encoder->inner, MAPPING_FILE, file);
	for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
		put_number(&encoder->inner, field, true);
	put_part(&encoder->pending, PROFILE_MAPPING, &encoder->inner);
	return id;
}

static uint64_t function_id(struct encoder *encoder, struct named_frame frame)
{
	uint64_t name = string_id(encoder, frame.function), file = string_id(encoder, frame.file), id;

	if (!is_new(encoder, &encoder->functions, name << 32 | file, &id))
		return id;
	put_number(&encoder->inner, FUNCTION_ID, id);
	put_number(&encoder->inner, FUNCTION_NAME, name);
	put_number(&encoder->inner, FUNCTION_FILE, file);
	put_part(&encoder->pending, PROFILE_FUNCTION, &encoder->inner);
	return id;
}

/* A location is a real frame with those that were inlined into it. Takes one off the stack. */
static uint64_t take_location(struct encoder *encoder, uint32_t *stack)
{
	const struct profile *profile = encoder->profile;
	uint64_t key = HASH_SEED, id;
	uint32_t first = *stack;
	struct named_frame frame;

	do {
		uint32_t number = profile_innermost(profile, *stack);

		key = hash_bytes(key, &number, sizeof number);
		frame = profile_frame(profile, number);
		*stack = profile_callers(profile, *stack);
	} while (*stack && frame.is_inlined);
	if (!is_new(encoder, &encoder->locations, key | 1, &id))
		return id;
	put_number(&encoder->location, LOCATION_ID, id);
	put_number(&encoder->location, LOCATION_MAPPING, mapping_id(encoder, frame.module));
	for (uint32_t at = first; at != *stack; at = profile_callers(profile, at)) {
		frame = profile_frame(profile, profile_innermost(profile, at));
		put_number(&encoder->line, LINE_FUNCTION, function_id(encoder, frame));
		put_number(&encoder->line, LINE_NUMBER, frame.line);
		put_part(&encoder->location, LOCATION_LINE, &encoder->line);
	}
	put_part(&encoder->pending, PROFILE_LOCATION, &encoder->location);
	return id;
}

static void put_sample(struct encoder *encoder, const struct sample *sample, size_t value_count)
{
	for (uint32_t stack = sample->stack; stack;)
		put_varint(&encoder->list, take_location(encoder, &stack));
	put_part(&encoder->sample, SAMPLE_LOCATIONS, &encoder->list);
	for (size_t i = 0; i < value_count; i++)
		put_varint(&encoder->list, sample->values[i]);
	put_part(&encoder->sample, SAMPLE_VALUES, &encoder->list);
	put_part(&encoder->pending, PROFILE_SAMPLE, &encoder->sample);
}

/* The first module that is no library, or "". */
static const char *program_of(const struct profile *profile)
{
	VEC_EACH(&profile->samples, const struct sample, sample) {
		for (uint32_t at = sample->stack; at; at = profile_callers(profile, at)) {
			const char *module = profile_frame(profile, profile_innermost(profile, at)).module;

			if (*module && !strstr(module, ".so"))
				return module;
		}
	}
	return "";
}

/* The first string must be the empty one, and pprof takes the first mapping for the program. */
static void put_head(struct encoder *encoder, const struct profile_legend *legend)
{
	put_part(&encoder->pending, PROFILE_STRING, &encoder->text);
	for (size_t i = 0; i < legend->type_count; i++) {
		put_number(&encoder->inner, TYPE_NAME, string_id(encoder, legend->types[i].name));
		put_number(&encoder->inner, TYPE_UNIT, string_id(encoder, legend->types[i].unit));
		put_part(&encoder->pending, PROFILE_TYPE, &encoder->inner);
	}
	put_number(&encoder->pending, PROFILE_COMMENT, string_id(encoder, legend->title));
	put_number(&encoder->pending, PROFILE_DEFAULT_TYPE, string_id(encoder, legend->types[legend->weight].name));
	mapping_id(encoder, program_of(encoder->profile));
}

static void encoder_free(struct encoder *encoder)
{
	struct out *messages[] = {&encoder->pending,  &encoder->text, &encoder->inner, &encoder->line,
				  &encoder->location, &encoder->list, &encoder->sample};

	for (size_t i = 0; i < COUNT_OF(messages); i++)
		vec_free(&messages[i]->text);
	hash_map_free(&encoder->strings);
	hash_map_free(&encoder->mappings);
	hash_map_free(&encoder->functions);
	hash_map_free(&encoder->locations);
	deflateEnd(&encoder->zip);
}

void pprof_write(const struct profile *profile, const struct profile_legend *legend, struct out *out)
{
	struct encoder encoder = {.profile = profile, .out = out};

	if (deflateInit2(&encoder.zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY)) {
		out->error = ENOMEM;
		return;
	}
	put_head(&encoder, legend);
	VEC_EACH(&profile->samples, const struct sample, sample) {
		put_sample(&encoder, sample, legend->type_count);
		if (encoder.pending.text.size >= CHUNK_BYTES)
			compress_pending(&encoder, Z_NO_FLUSH);
	}
	compress_pending(&encoder, Z_FINISH);
	out->error = out->error ?: encoder.pending.error;
	encoder_free(&encoder);
}
