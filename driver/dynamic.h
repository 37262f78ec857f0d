/* Reads what a shared library asks of the loader, without loading it. */
#ifndef DRIVER_DYNAMIC_H
#define DRIVER_DYNAMIC_H

#include "base/text.h"

struct dynamic {
    int machine;
    struct strings needed;
    const char *rpath, *runpath; /* null if it has none */
};

/* False unless the file is a 64-bit ELF file that can be read. */
bool dynamic_read(const char *path, struct arena *arena, struct dynamic *dynamic);

#endif
