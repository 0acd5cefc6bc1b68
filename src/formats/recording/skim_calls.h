/* Follows events quickly when only the calls that stay open are of interest. */
#pragma once

#include "formats/recording/recorded_lane.h"

/*
 * Takes short events of plainly nested calls from `at`. A call that ends among them is only counted. Returns the first
 * event that it leaves for lane_take_events(), which may be any that is near `end`.
 */
const uint8_t *skim_nested_calls(struct call_builder *builder, struct recorded_lane *lane, const uint8_t *at,
				 const uint8_t *end);
