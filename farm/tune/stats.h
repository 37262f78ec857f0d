/* Statistics of timing samples. None of these changes its input. */
#ifndef FARM_TUNE_STATS_H
#define FARM_TUNE_STATS_H

#include <stddef.h>

/* Quantiles interpolate linearly. All NAN when there are no samples. */
struct stats {
    double min, q20, median, q80, max, mean;
};

struct stats stats_of(const double *samples, size_t count);

/* How much slower `a` is than `b`, and the standard error of that. */
struct gap {
    double size, error;
};

/* For samples taken in turn. Comparing neighbours cancels drift; the mean of the middle half
 * ignores outliers, and unlike a median it resolves less than one tick of the timer. */
struct gap stats_gap(const double *a, const double *b, size_t count);

#endif
