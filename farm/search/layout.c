#include "farm/search/layout.h"

#include "base/map.h"
#include "farm/spec/model.h"

/* Strings are numbered as they first appear, by powers of two so that none looks less round, and
 * below zero so that none looks like the size of a block. */
static const double *column_values(const struct axis *axis, size_t column, struct arena *arena) {
    double *values = arena_alloc(arena, axis->count, sizeof *values);
    struct map strings = {0};
    for (size_t row = 0; row < axis->count; row++) {
        struct datum datum = axis->rows[row * axis->width + column];
        if (datum_is_number(datum)) {
            values[row] = datum_real(datum);
            continue;
        }
        const struct map_entry *entry = map_put(&strings, datum.text, datum.count);
        values[row] = -(double)(UINT64_C(1) << (entry - strings.entries.items) % 48);
    }
    map_free(&strings);
    return values;
}

struct grid layout_grid(const kfarm_spec *spec, size_t first, size_t step, size_t count,
                        struct arena *arena) {
    const struct space *space = &spec->space;
    struct grid_param *params = arena_alloc(arena, space->name_count, sizeof *params);
    struct grid grid = {.codes = space->configs.items + first, .count = count, .params = params};
    uint64_t stride = 1;
    for (size_t level = space->params.count; level-- > 0;) {
        const struct axis *axis = &space->params.axes[level];
        for (size_t column = 0; axis->count > 1 && column < axis->width; column++)
            params[grid.param_count++] =
                (struct grid_param){stride, axis->count, column_values(axis, column, arena)};
        stride *= axis->count;
    }
    if (step > 1) {
        uint64_t *codes = arena_alloc(arena, count, sizeof *codes);
        for (size_t i = 0; i < count; i++)
            codes[i] = grid.codes[i * step];
        grid.codes = codes;
    }
    return grid;
}
