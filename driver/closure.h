/* Works out which files needed_open would load for a module, without loading any. */
#ifndef DRIVER_CLOSURE_H
#define DRIVER_CLOSURE_H

#include "base/map.h"
#include "base/text.h"

/* Fills `found` with each library's name and its path, or null where it is nowhere. It leaves out
 * the driver and the runtimes of C, C++ and CUDA. False if the module cannot be read. */
bool closure_find(const char *module, struct strings roots, struct arena *arena, struct map *found);

#endif
