/* Code may be mapped to be run but not read. A transaction has to read what it patches, so it opens that until it ends.
 */
#pragma once

void execute_only_open(void);
void execute_only_close(void);
