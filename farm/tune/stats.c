#include "farm/tune/stats.h"

#include <math.h>

#include "base/mem.h"

static int compare_numbers(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Of a - b, or of a alone. */
static double *sorted_copy(const double *a, const double *b, size_t count) {
    double *sorted = mem_zeroed(count, sizeof *sorted);
    for (size_t i = 0; i < count; i++)
        sorted[i] = a[i] - (b ? b[i] : 0);
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    return sorted;
}

static double quantile(const double *sorted, size_t count, double q) {
    double place = q * (double)(count - 1);
    size_t below = (size_t)place, above = below + 1 < count ? below + 1 : below;
    return sorted[below] + (sorted[above] - sorted[below]) * (place - (double)below);
}

static double mean(const double *numbers, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += numbers[i];
    return sum / (double)count;
}

struct stats stats_of(const double *samples, size_t count) {
    if (count == 0)
        return (struct stats){NAN, NAN, NAN, NAN, NAN, NAN};
    double *sorted = sorted_copy(samples, NULL, count);
    struct stats stats = {.min = sorted[0],
                          .q20 = quantile(sorted, count, 0.2),
                          .median = quantile(sorted, count, 0.5),
                          .q80 = quantile(sorted, count, 0.8),
                          .max = sorted[count - 1],
                          .mean = mean(sorted, count)};
    free(sorted);
    return stats;
}

/* The error is Yuen's, from the winsorized variance. */
struct gap stats_gap(const double *a, const double *b, size_t count) {
    if (count == 0)
        return (struct gap){0, INFINITY};
    double *sorted = sorted_copy(a, b, count);
    size_t cut = count / 4, kept = count - 2 * cut;
    struct gap gap = {mean(sorted + cut, kept), INFINITY};
    for (size_t i = 0; i < cut; i++) {
        sorted[i] = sorted[cut];
        sorted[count - 1 - i] = sorted[count - 1 - cut];
    }
    double centre = mean(sorted, count), squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (sorted[i] - centre) * (sorted[i] - centre);
    if (kept > 1)
        gap.error = sqrt(squares / (double)(kept * (kept - 1)));
    free(sorted);
    return gap;
}
