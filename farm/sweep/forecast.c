#include "farm/sweep/forecast.h"

#include <math.h>

enum { TERMS = FORECAST_SIZES + 1, ITERATIONS = 200 };

static const double FIRST_GUESS = 0.5; /* for each size's weight */
static const double CAUTION = 0.25;    /* how many compiles' worth of trust the guess has */

void forecast_add(struct forecast *forecast, const float sizes[FORECAST_SIZES], int64_t time_us) {
    double terms[TERMS] = {[FORECAST_SIZES] = 1}, surprise = log((double)time_us);
    for (size_t i = 0; i < FORECAST_SIZES; i++) {
        terms[i] = sizes[i];
        surprise -= FIRST_GUESS * sizes[i];
    }
    for (size_t i = 0; i < TERMS; i++) {
        forecast->targets[i] += terms[i] * surprise;
        for (size_t j = 0; j < TERMS; j++)
            forecast->products[i][j] += terms[i] * terms[j];
    }
    forecast->seen++;
}

/* Gauss-Seidel, from the constant term down, so that it takes the mean before the others move. */
void forecast_fit(struct forecast *forecast) {
    for (int iteration = 0; iteration < ITERATIONS && forecast->seen; iteration++) {
        for (size_t i = TERMS; i-- > 0;) {
            double rest = forecast->targets[i];
            for (size_t j = 0; j < TERMS; j++)
                rest -= j == i ? 0 : forecast->products[i][j] * forecast->shift[j];
            forecast->shift[i] =
                rest / (forecast->products[i][i] + (i < FORECAST_SIZES ? CAUTION : 0));
        }
    }
}

double forecast_score(const struct forecast *forecast, const float sizes[FORECAST_SIZES]) {
    double score = 0;
    for (size_t i = 0; i < FORECAST_SIZES; i++)
        score += (FIRST_GUESS + forecast->shift[i]) * sizes[i];
    return score;
}
