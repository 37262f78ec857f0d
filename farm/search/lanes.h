/* Numbers that are worked on side by side, in loops that compilers turn into vector instructions.
 */
#ifndef FARM_SEARCH_LANES_H
#define FARM_SEARCH_LANES_H

#include <stddef.h>

enum { LANES = 16 };

struct lanes {
    float at[LANES];
};

#endif
