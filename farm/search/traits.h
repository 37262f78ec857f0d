/* The numbers by which a model knows a config. */
#ifndef FARM_SEARCH_TRAITS_H
#define FARM_SEARCH_TRAITS_H

#include "farm/search/grid.h"

/* Of one param's value. Each is from -0.5 to 0.5, and is 0 if it does not apply to the param. */
struct traits {
    float size;    /* on a log scale */
    float oddness; /* how far it is from being round in binary */
    float misfit;  /* how far it is from the usual sizes of a block */
};

struct traits_range {
    bool sizes_a_block;
    struct traits least, most;
};

/* One for each param. The caller frees them. */
struct traits_range *traits_ranges(const struct grid *grid);
/* Writes one for each param. */
void traits_of(const struct grid *grid, const struct traits_range *ranges, size_t index,
               struct traits *traits);

#endif
