base_sources = files('clone_suffix.c', 'file.c', 'hash_map.c', 'proc_maps.c', 'seccomp_filter.c', 'source_name.c', 'target_syntax.c', 'vec.c')

base = static_library('base', base_sources, c_args: arch_args, kwargs: internal)
