#include "core/reasons.h"

static const char *reasons[UINT8_MAX + 1];

uint8_t reason_number(const char *text)
{
	uint8_t number = 1;

	while (number < UINT8_MAX && reasons[number] && reasons[number] != text)
		number++;
	reasons[number] = text;
	return number;
}

const char *reason_text(uint8_t number)
{
	return reasons[number];
}
