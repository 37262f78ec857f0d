#include "farm/search/cholesky.h"

#include <math.h>

static const float least_pivot = 1e-4F; /* in case rounding takes one to 0 */

/* Row `row`, less a weighted sum of rows `first` to `end`. */
static struct lanes reduced(const struct lanes *columns, size_t row, const float *weights,
                            size_t first, size_t end) {
    struct lanes rest = columns[row];
    for (size_t i = first; i < end; i++)
#pragma GCC unroll 16 /* or -O2 keeps the sums in memory */
        for (size_t lane = 0; lane < LANES; lane++)
            rest.at[lane] -= weights[i] * columns[i].at[lane];
    return rest;
}

static struct lanes times(struct lanes lanes, float factor) {
    for (size_t lane = 0; lane < LANES; lane++)
        lanes.at[lane] *= factor;
    return lanes;
}

void cholesky_extend(struct cholesky *factor, struct lanes *columns, size_t first, size_t end) {
    for (size_t row = 0; row < end; row++) {
        struct lanes rest = reduced(columns, row, factor->lower[row], 0, row);
        if (row >= first)
            factor->reciprocals[row] = 1 / sqrtf(fmaxf(rest.at[row - first], least_pivot));
        columns[row] = times(rest, factor->reciprocals[row]);
        for (size_t lane = 0; lane < LANES; lane++)
            factor->lower[first + lane][row] = columns[row].at[lane];
    }
}

void cholesky_forward(const struct cholesky *factor, struct lanes *columns, size_t first,
                      size_t end) {
    for (size_t row = first; row < end; row++)
        columns[row] =
            times(reduced(columns, row, factor->lower[row], first, row), factor->reciprocals[row]);
}

void cholesky_backward(const struct cholesky *factor, struct lanes *columns, size_t first,
                       size_t end) {
    float weights[CHOLESKY_MOST_ROWS];
    for (size_t row = end; row-- > first;) {
        for (size_t i = row + 1; i < end; i++)
            weights[i] = factor->lower[i][row];
        columns[row] =
            times(reduced(columns, row, weights, row + 1, end), factor->reciprocals[row]);
    }
}
