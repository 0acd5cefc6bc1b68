base = static_library('base', files('file.c', 'map.c', 'maps.c', 'target.c', 'vec.c'), kwargs: internal)
