#include "farm/search/traits.h"

#include <math.h>

#include "base/mem.h"

/* A param whose values go up to a whole number of warps, and to at least four, is taken to size a
 * block or its tile. Small blocks leave a GPU idle, and large ones pack badly. */
enum { WARP = 32, LEAST_TOP = 4 * WARP };
static const double usual_least = 96, usual_most = 256;
static const double worst_misfit = 4; /* as a factor beyond those */

/* In doublings, so that 3 does not count as very odd just because its list has nothing odder. */
static const float least_oddness_range = 3;

/* 1 for 64, 3 for 96, 5 for 80. */
static float odd_part(double value) {
    uint64_t whole = fabs(value) < 1e15 ? (uint64_t)fabs(value) : 0;
    return whole ? (float)(whole >> __builtin_ctzll(whole)) : 1;
}

static struct traits unscaled(double value) {
    float size = (float)fmin(fabs(value), 1e30);
    return (struct traits){.size = copysignf(size < 1 ? size : 1 + log2f(size), value < 0 ? -1 : 1),
                           .oddness = log2f(odd_part(value))};
}

static struct traits_range range_of(const struct grid_param *param) {
    struct traits_range range = {.least = {.size = INFINITY, .oddness = INFINITY},
                                 .most = {.size = -INFINITY, .oddness = -INFINITY}};
    double top = 0;
    for (size_t row = 0; row < param->count; row++) {
        struct traits traits = unscaled(param->values[row]);
        top = fmax(top, param->values[row]);
        range.least.size = fminf(range.least.size, traits.size);
        range.most.size = fmaxf(range.most.size, traits.size);
        range.least.oddness = fminf(range.least.oddness, traits.oddness);
        range.most.oddness = fmaxf(range.most.oddness, traits.oddness);
    }
    if (range.most.oddness > range.least.oddness)
        range.most.oddness = fmaxf(range.most.oddness, range.least.oddness + least_oddness_range);
    range.sizes_a_block = top >= LEAST_TOP && fmod(top, WARP) == 0;
    return range;
}

struct traits_range *traits_ranges(const struct grid *grid) {
    struct traits_range *ranges = mem_zeroed(grid->param_count, sizeof *ranges);
    for (size_t i = 0; i < grid->param_count; i++)
        ranges[i] = range_of(&grid->params[i]);
    return ranges;
}

static float scaled(float value, float least, float most) {
    return most > least ? (value - least) / (most - least) - 0.5F : 0;
}

static float misfit_of(double size) {
    double factor = fmax(usual_least / fmax(size, 1), size / usual_most);
    return (float)(log2(fmin(fmax(factor, 1), worst_misfit)) / log2(worst_misfit)) - 0.5F;
}

void traits_of(const struct grid *grid, const struct traits_range *ranges, size_t index,
               struct traits *traits) {
    for (size_t i = 0; i < grid->param_count; i++) {
        const struct traits_range *range = &ranges[i];
        double value = grid_value(grid, index, i);
        struct traits raw = unscaled(value);
        traits[i] = (struct traits){scaled(raw.size, range->least.size, range->most.size),
                                    scaled(raw.oddness, range->least.oddness, range->most.oddness),
                                    range->sizes_a_block ? misfit_of(value) : 0};
    }
}
