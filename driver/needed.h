/* dlopen for a library that needs NVIDIA's, which are seldom on the loader's own path. */
#ifndef DRIVER_NEEDED_H
#define DRIVER_NEEDED_H

#include "base/text.h"

/* What the loader cannot find is looked for under `roots`, and then in the usual installations. A
 * root is a toolkit, a Python environment or its package folder, or a library's own folder. Null
 * on failure: ERROR_FAILED for an undefined symbol, and otherwise ERROR_MACHINE. */
void *needed_open(const char *path, struct strings roots, struct error *error);
/* Where it would take a library from that the loader cannot find, or null. */
const char *needed_find(const char *name, struct strings roots, struct arena *arena);

#endif
