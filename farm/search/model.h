/* Guesses the merit and the cost of untried configs from tried ones, with a Gaussian process. */
#ifndef FARM_SEARCH_MODEL_H
#define FARM_SEARCH_MODEL_H

#include "farm/search/grid.h"

enum { MODEL_MOST_EXAMPLES = 192 };

struct example {
    size_t index;
    float merit; /* more is better, on any scale */
    float cost;  /* the log of what it took to try, over the usual; 0 if that is not known */
};

struct guess {
    size_t index;
    double gain;   /* by how much it is expected to beat the best example, a loss counting as 0 */
    double chance; /* that it beats the best example */
    double cost;   /* as an example's */
};

struct model;

/* The grid must outlive the model. */
struct model *model_create(const struct grid *grid);
void model_free(struct model *model);
/* Replaces the examples. Only the first `known` have merits. The rest are taken to turn out as
 * expected, so that there is little to gain near them. */
void model_fit(struct model *model, const struct example *examples, size_t known, size_t count);
/* Fills in each gain, chance and cost. */
void model_guess(struct model *model, struct guess *guesses, size_t count);
/* Learns a little more from the examples about which params matter. model_fit must come next. */
void model_learn(struct model *model);

#endif
