#include "arch/go.h"

struct go_host go_host;
