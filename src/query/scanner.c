#include "query/scanner.h"

#include <errno.h>

#include "query/complaint.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define ERRNO_MAX 200

static const char *next(struct scanner *scanner)
{
	return scanner->at += strspn(scanner->at, " \t\r\n");
}

bool scan(struct scanner *scanner, const char *token)
{
	if (!starts_with(next(scanner), token))
		return false;
	scanner->at += strlen(token);
	return true;
}

bool scan_name(struct scanner *scanner, char name[NAME_SIZE])
{
	size_t length = strspn(next(scanner), LETTERS "0123456789");

	if (!strspn(scanner->at, LETTERS) || length >= NAME_SIZE)
		return false;
	memcpy(name, scanner->at, length);
	name[length] = 0;
	scanner->at += length;
	return true;
}

static unsigned digit_value(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	return (digit | 0x20) >= 'a' && (digit | 0x20) <= 'f' ? (digit | 0x20) - 'a' + 10 : 16;
}

bool scan_integer(struct scanner *scanner, uint64_t *value)
{
	const char *at = next(scanner);
	unsigned base = starts_with(at, "0x") || starts_with(at, "0X") ? 16 : starts_with(at, "0o") ? 8 : 10;

	at += base == 10 ? 0 : 2;
	if (digit_value(*at) >= base)
		return false;
	for (*value = 0; digit_value(*at) < base; at++)
		if (__builtin_mul_overflow(*value, base, value) ||
		    __builtin_add_overflow(*value, digit_value(*at), value))
			return false;
	scanner->at = at;
	return true;
}

bool scan_number(struct scanner *scanner, long double *value)
{
	uint64_t whole = 0;
	long double scale = 1;

	if (!scan_integer(scanner, &whole) && !(scanner->at[0] == '.' && digit_value(scanner->at[1]) < 10))
		return false;
	*value = whole;
	if (*scanner->at != '.')
		return true;
	for (scanner->at++; digit_value(*scanner->at) < 10; scanner->at++) {
		if (scale < 1e18L) {
			*value = *value * 10 + digit_value(*scanner->at);
			scale *= 10;
		}
	}
	/* As a double, so that 0.1 equals an argument of 0.1. */
	*value = (double)(*value / scale);
	return true;
}

bool scan_unit(struct scanner *scanner, long double *ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};
	long double scale = 1;

	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (scan(scanner, units[i])) {
			*ns *= scale;
			return true;
		}
		scale *= 1000;
	}
	return false;
}

bool scan_end(struct scanner *scanner)
{
	return !*next(scanner);
}

bool scan_fail(struct scanner *scanner, const char *why)
{
	return complain_at(scanner->text, next(scanner) - scanner->text, why);
}

int errno_number(const char *name)
{
	for (int number = 1; number < ERRNO_MAX; number++)
		if (errno_name(number) && strcmp(name, errno_name(number)) == 0)
			return number;
	if (strcmp(name, "EWOULDBLOCK") == 0)
		return EWOULDBLOCK;
	return strcmp(name, "ENOTSUP") == 0 ? ENOTSUP : 0;
}

const char *errno_name(int number)
{
	return number > 0 ? strerrorname_np(number) : NULL;
}
