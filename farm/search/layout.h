/* A spec's configs as a search sees them. */
#ifndef FARM_SEARCH_LAYOUT_H
#define FARM_SEARCH_LAYOUT_H

#include "base/arena.h"
#include "farm/search/grid.h"
#include "kfarm.h"

/* Of `count` points of one problem, `step` apart. It borrows from the spec and from the arena. */
struct grid layout_grid(const kfarm_spec *spec, size_t first, size_t step, size_t count,
                        struct arena *arena);

#endif
