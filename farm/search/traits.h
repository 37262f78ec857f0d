/* The numbers by which a model knows a config. */
#ifndef FARM_SEARCH_TRAITS_H
#define FARM_SEARCH_TRAITS_H

#include "farm/search/grid.h"

/* Of one param's value. Each goes from -0.5 to 0.5 over the param's values, or is always 0. */
struct traits {
    float size;    /* on a log scale */
    float oddness; /* how far it is from being round in binary */
};

struct traits_range {
    double largest;
    struct traits least, most;
};

/* One for each param. The caller frees them. */
struct traits_range *traits_ranges(const struct grid *grid);
/* Writes one for each param. */
void traits_of(const struct grid *grid, const struct traits_range *ranges, size_t index,
               struct traits *traits);

#endif
