/* How alike the merits of two configs are expected to be. It is the sum of a constant, trends in
 * size and oddness, and a Matern 3/2 function of the configs' distance. What each param adds to
 * that distance is learnt. A config is an array with an item for each param. */
#ifndef FARM_SEARCH_COVARIANCE_H
#define FARM_SEARCH_COVARIANCE_H

#include "farm/search/lanes.h"
#include "farm/search/traits.h"

/* Of one param, in a config for each lane. */
struct lane_traits {
    struct lanes size, oddness;
};

struct covariance;

struct covariance *covariance_create(size_t param_count);
void covariance_free(struct covariance *covariance);
struct lanes covariance_between(const struct covariance *covariance, const struct traits *config,
                                const struct lane_traits *others);
float covariance_with_itself(const struct covariance *covariance, const struct traits *config);
/* The variance that a measurement adds. */
float covariance_noise(const struct covariance *covariance);

/* These take the derivative of the log likelihood by covariance_between and by covariance_noise. */
void covariance_blame(struct covariance *covariance, const struct traits *config,
                      const struct lane_traits *others, struct lanes derivatives);
void covariance_blame_noise(struct covariance *covariance, float derivative);
/* Takes one step up the derivatives given since the last. */
void covariance_learn(struct covariance *covariance);

#endif
