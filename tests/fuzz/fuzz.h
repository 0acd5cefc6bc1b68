/* libFuzzer's entry point. tests/fuzz/run builds each file here with it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
