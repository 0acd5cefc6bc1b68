heap = static_library('heap', files('ledger.c'), c_args: arch_args, kwargs: internal)
