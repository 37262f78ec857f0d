#include "farm/search/traits.h"

#include <math.h>

#include "base/mem.h"

/* 1 for 64, 3 for 96, 5 for 80. */
static float odd_part(double value) {
    uint64_t whole = fabs(value) < 1e15 ? (uint64_t)fabs(value) : 0;
    return whole ? (float)(whole >> __builtin_ctzll(whole)) : 1;
}

/* The largest value counts as round: where more is better, it is the best whatever its digits. */
static struct traits unscaled(double value, double largest) {
    float size = (float)fmin(fabs(value), 1e30);
    return (struct traits){copysignf(size < 1 ? size : 1 + log2f(size), value < 0 ? -1 : 1),
                           value == largest ? 0 : log2f(odd_part(value))};
}

static struct traits_range range_of(const struct grid_param *param) {
    struct traits_range range = {-INFINITY, {INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
    for (size_t row = 0; row < param->count; row++)
        range.largest = fmax(range.largest, param->values[row]);
    for (size_t row = 0; row < param->count; row++) {
        struct traits traits = unscaled(param->values[row], range.largest);
        range.least.size = fminf(range.least.size, traits.size);
        range.most.size = fmaxf(range.most.size, traits.size);
        range.least.oddness = fminf(range.least.oddness, traits.oddness);
        range.most.oddness = fmaxf(range.most.oddness, traits.oddness);
    }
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

void traits_of(const struct grid *grid, const struct traits_range *ranges, size_t index,
               struct traits *traits) {
    for (size_t i = 0; i < grid->param_count; i++) {
        const struct traits_range *range = &ranges[i];
        struct traits raw = unscaled(grid_value(grid, index, i), range->largest);
        traits[i] = (struct traits){scaled(raw.size, range->least.size, range->most.size),
                                    scaled(raw.oddness, range->least.oddness, range->most.oddness)};
    }
}
