/* Which params reach one of a module's sources. It is compiled with those alone, so configs that
 * differ in the others share its object. */
#ifndef CACHE_REACH_H
#define CACHE_REACH_H

#include "cache/inputs.h"

/* Scans the source, its flags and the user's headers that it may include. */
void reach_scan(struct scan *scan, struct snapshot *snapshot, const struct program *program,
                const struct module_source *source);
/* The macros that the scan may come upon, directly or through the value of another. */
struct kwargs reach_macros(const struct scan *scan, struct kwargs all, struct arena *arena);
/* A compile can read files that the scan did not: the toolchain's, and those that flags lead to.
 * Adds to `reached` the macros that those spell, or in the toolchain's case test with #if. False if
 * there are none, and the compile therefore stands. */
bool reach_widen(const struct scan *scan, const struct search *search, const struct inputs *read,
                 struct kwargs all, struct kwargs *reached, struct arena *arena);

#endif
