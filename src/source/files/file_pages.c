#include "source/files/file_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"

void release_pages_before(Dwarf *dwarf, const void *here, const void **released)
{
	uintptr_t start = (uintptr_t)*released, end = (uintptr_t)here, image;
	size_t size = 0;

	if (start && end < start + RELEASED_AT_ONCE)
		return;
	*released = here;
	/* A section that was decompressed lies elsewhere. */
	image = (uintptr_t)elf_rawfile(dwarf_getelf(dwarf), &size);
	if (start - image >= size || end - image > size)
		return;
	start = align_up(start, getpagesize());
	madvise((void *)start, align_down(end, getpagesize()) - start, MADV_DONTNEED);
}
