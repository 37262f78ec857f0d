/* The factor L of a small positive definite matrix, L times its transpose. Each lane of `columns`
 * is a column vector, and is overwritten. */
#ifndef FARM_SEARCH_CHOLESKY_H
#define FARM_SEARCH_CHOLESKY_H

#include "farm/search/lanes.h"

enum { CHOLESKY_MOST_ROWS = 12 * LANES };

struct cholesky {
    float lower[CHOLESKY_MOST_ROWS][CHOLESKY_MOST_ROWS]; /* only what is below the diagonal */
    float reciprocals[CHOLESKY_MOST_ROWS];               /* of the diagonal */
};

/* Works out rows `first` to `end`, from those columns of the matrix, down to row `end`. The rows
 * before are already done, `first` is a multiple of LANES, and at most LANES are added. */
void cholesky_extend(struct cholesky *factor, struct lanes *columns, size_t first, size_t end);
/* Divides by the first `end` rows of L. Rows before `first` are taken as 0, and left alone. */
void cholesky_forward(const struct cholesky *factor, struct lanes *columns, size_t first,
                      size_t end);
/* Divides by their transpose. Rows before `first` are left alone. */
void cholesky_backward(const struct cholesky *factor, struct lanes *columns, size_t first,
                       size_t end);

#endif
