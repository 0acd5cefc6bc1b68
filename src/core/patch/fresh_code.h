/* Maps memory for our code. What a batch maps stays writable until it is sealed, so its code needs no edits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Maps executable memory at exactly this address, if that is free. */
bool fresh_code_map(uintptr_t address, size_t size);

/* Writes bytes that nothing leads to yet. Returns false if their memory is sealed. */
bool fresh_code_write(uintptr_t address, const uint8_t *bytes, size_t size);

/* Takes write access away, and synchronises the threads. */
void fresh_code_seal(void);
