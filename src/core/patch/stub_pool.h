/* Fills the pool with stubs. One tile of them is mapped again and again, so a hit never has to make code. */
#pragma once

/* Does nothing the second time. */
int stub_pool_fill(void);
