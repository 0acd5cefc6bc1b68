#include "agent/reads/safe_read.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#define PAGE_LARGEST 65536

bool readable_regions[REGIONS];

static bool has_lazy_pages;

void safe_reads_avoid_lazy_pages(void)
{
	STORE(has_lazy_pages, true);
	plain_loads_give_up();
}

/* A descriptor may also come from /dev/userfaultfd or another process, and either may register the pages. */
void safe_reads_before_call(int number, uint32_t second)
{
	const uint32_t from_device = _IO(UFFDIO, 0); /* USERFAULTFD_IOC_NEW, which older headers lack */

	if (number == SYS_userfaultfd ||
	    (number == SYS_ioctl && (second == from_device || second == (uint32_t)UFFDIO_REGISTER)))
		safe_reads_avoid_lazy_pages();
}

/* Pages may be larger than PAGE_MIN, and mincore() takes only the start of one. */
static bool is_absent(uintptr_t address)
{
	unsigned char state = 1;

	for (size_t page = PAGE_MIN; page <= PAGE_LARGEST; page *= 2)
		if (system_call(SYS_mincore, (long)align_down(address, page), 1, (long)&state, 0, 0, 0) != -EINVAL)
			break;
	return !(state & 1);
}

/* After a raw fork, libc still has the parent's id. A child of vfork() has too, and there it does as well. */
static pid_t thread_with_our_memory(void)
{
	return process_state->is_sure_of_id ? cached_tid() : current_tid();
}

/* Where process_vm_readv() is forbidden, another thread could still unmap the page between the check and the copy. */
static bool read_in_page(void *to, uintptr_t address, size_t size)
{
	struct iovec local = {to, size}, remote = {(void *)address, size};
	long got;

	if (address < PAGE_MIN || (LOAD(has_lazy_pages) && is_absent(address)))
		return false;
	/* The page that we stand on is not going away. */
	if (align_down(address, PAGE_MIN) == align_down((uintptr_t)&local, PAGE_MIN)) {
		memcpy(to, (void *)address, size);
		return true;
	}
	got = system_call(SYS_process_vm_readv, thread_with_our_memory(), (long)&local, 1, (long)&remote, 1, 0);
	if (got >= 0 || got == -EFAULT)
		return got == (long)size;
	if (!is_readable(align_down(address, 8)))
		return false;
	memcpy(to, (void *)address, size);
	return true;
}

size_t copy_by_system_calls(char *to, uintptr_t from, size_t size, size_t done, bool to_nul)
{
	while (done < size) {
		size_t part = MIN(size - done, PAGE_MIN - (from + done) % PAGE_MIN);
		const char *nul;

		if (!read_in_page(to + done, from + done, part))
			break;
		if (plain_loads_allowed())
			STORE(*region_of(from + done), true);
		nul = to_nul ? memchr(to + done, 0, part) : NULL;
		if (nul)
			return nul + 1 - to;
		done += part;
	}
	return done;
}

bool load_by_system_call(uintptr_t address, size_t size, uint64_t *value)
{
	*value = 0;
	return copy_by_system_calls((char *)value, address, size, 0, false) == size;
}
