#include "core/elf/debug_file.h"

#include <errno.h>
#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/util.h"
#include "base/vec.h"

#define DEBUGDATA_MAX (1 << 28)

bool is_passing_fault(int error)
{
	return error == -ENOMEM || error == -EMFILE || error == -ENFILE;
}

static uint32_t crc32_of(struct bytes bytes)
{
	uint32_t table[256], crc = UINT32_MAX;

	for (uint32_t i = 0; i < COUNT_OF(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 8; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
	}
	for (size_t i = 0; i < bytes.size; i++)
		crc = table[(crc ^ bytes.data[i]) & 0xff] ^ crc >> 8;
	return ~crc;
}

static bool belongs(const struct elf_file *file, const struct elf_file *debug)
{
	uint32_t crc;

	if (file->build_id.size)
		return debug->build_id.size == file->build_id.size &&
		       memcmp(debug->build_id.data, file->build_id.data, file->build_id.size) == 0;
	memcpy(&crc, file->debuglink.data + file->debuglink.size - sizeof crc, sizeof crc);
	return crc == crc32_of(debug->image);
}

static int try_path(const char *path, const struct elf_file *file, struct elf_file *debug)
{
	int error = elf_file_open(path, debug);

	if (!error && (!debug->symtab.count || !belongs(file, debug)))
		elf_file_close(debug);
	return is_passing_fault(error) ? error : 0;
}

bool debug_file_path(char *path, struct bytes build_id)
{
	char *end = stpcpy(path, DEBUG_ROOT "/.build-id/");

	if (build_id.size < 2 || build_id.size > 64)
		return false;
	for (size_t i = 0; i < build_id.size; i++)
		end += sprintf(end, i ? "%02x" : "%02x/", build_id.data[i]);
	stpcpy(end, ".debug");
	return true;
}

static int by_build_id(char *path, const struct elf_file *file, struct elf_file *debug)
{
	return debug_file_path(path, file->build_id) ? try_path(path, file, debug) : 0;
}

static int by_debuglink(char *path, const char *origin, const struct elf_file *file, struct elf_file *debug)
{
	static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
	int error = 0;

	if (file->debuglink.size < 8 || !memchr(file->debuglink.data, 0, file->debuglink.size))
		return 0;
	for (size_t i = 0; i < COUNT_OF(places) && !error && !debug->image.data; i++) {
		snprintf(path, PATH_MAX, "%s%.*s%s%s", places[i][0], (int)(file_name(origin) - origin), origin,
			 places[i][1], (const char *)file->debuglink.data);
		error = try_path(path, file, debug);
	}
	return error;
}

static int from_debugdata(const struct elf_file *file, struct elf_file *debug)
{
	lzma_ret result = LZMA_BUF_ERROR;

	for (size_t room = 1 << 20; file->debugdata.size && result == LZMA_BUF_ERROR && room <= DEBUGDATA_MAX;
	     room *= 4) {
		uint8_t *image = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		uint64_t memory_limit = DEBUGDATA_MAX;
		size_t taken = 0, made = 0;

		if (image == MAP_FAILED)
			return -ENOMEM;
		result = lzma_stream_buffer_decode(&memory_limit, 0, NULL, file->debugdata.data, &taken,
						   file->debugdata.size, image, &made, room);
		if (elf_file_parse((struct bytes){image, room}, debug) || result != LZMA_OK)
			elf_file_close(debug);
	}
	return result == LZMA_MEM_ERROR ? -ENOMEM : 0;
}

int debug_file_open(const char *path, const struct elf_file *file, struct elf_file *debug)
{
	struct vec scratch = {0};
	char *candidate = vec_grow(&scratch, PATH_MAX);
	int error = candidate ? by_build_id(candidate, file, debug) : -ENOMEM;

	if (!error && !debug->image.data)
		error = by_debuglink(candidate, path, file, debug);
	if (!error && !debug->image.data)
		error = from_debugdata(file, debug);
	vec_free(&scratch);
	return error;
}
