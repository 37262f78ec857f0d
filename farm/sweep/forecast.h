/* Predicts which compiles are long, so that they can start first and leave no core idle at the end.
 * The logarithm of a compile's time is taken as linear in the config's sizes: each param's value,
 * scaled from 0 to 1. Before any compile has finished, larger means longer. */
#ifndef FARM_SWEEP_FORECAST_H
#define FARM_SWEEP_FORECAST_H

#include <stddef.h>
#include <stdint.h>

enum { FORECAST_SIZES = 12 };

/* Zeroed has seen nothing. */
struct forecast {
    size_t seen;
    /* The normal equations of a least-squares fit, with the constant term last. */
    double products[FORECAST_SIZES + 1][FORECAST_SIZES + 1], targets[FORECAST_SIZES + 1];
    double shift[FORECAST_SIZES + 1]; /* from the first guess, as of the last forecast_fit */
};

void forecast_add(struct forecast *forecast, const float sizes[FORECAST_SIZES], int64_t time_us);
void forecast_fit(struct forecast *forecast);
/* Larger is longer. */
double forecast_score(const struct forecast *forecast, const float sizes[FORECAST_SIZES]);

#endif
