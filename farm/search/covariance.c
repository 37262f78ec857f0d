#include "farm/search/covariance.h"

#include <math.h>

#include "base/mem.h"

static const float size_trend = 0.5F, oddness_trend = 0.2F; /* the variance of each slope */
static const float least_noise = 1e-3F;                     /* keeps the matrix well conditioned */
static const float step_size = 0.25F, step_damping = 0.7F;
enum { USUAL_PARAMS = 8 }; /* with more than this, each starts out as mattering less */

/* A positive number that is learnt. Its prior is log-normal, with a deviation of 1. */
struct weight {
    float value, usual, derivative;
};

/* What a param adds to the squared distance. `change` is for any other value, however near, which
 * suits a param that picks a method. */
struct param_weights {
    struct weight size, oddness, change;
};

struct covariance {
    struct weight amplitude, noise;
    struct param_weights *params;
    size_t param_count;
};

static struct weight usually(float value) {
    return (struct weight){.value = value, .usual = value};
}

struct covariance *covariance_create(size_t param_count) {
    struct covariance *covariance = mem_zeroed(1, sizeof *covariance);
    *covariance =
        (struct covariance){usually(1), usually(0.03F),
                            mem_zeroed(param_count, sizeof *covariance->params), param_count};
    float share = param_count > USUAL_PARAMS ? USUAL_PARAMS / (float)param_count : 1;
    for (size_t i = 0; i < param_count; i++)
        covariance->params[i] = (struct param_weights){usually(0.8F * share), usually(0.1F * share),
                                                       usually(0.1F * share)};
    return covariance;
}

void covariance_free(struct covariance *covariance) {
    free(covariance->params);
    free(covariance);
}

static float square(float value) {
    return value * value;
}

/* Times the root of 3, as the Matern function takes them. */
static struct lanes distances(const struct covariance *covariance, const struct traits *config,
                              const struct lane_traits *others) {
    struct lanes sum = {0};
    for (size_t i = 0; i < covariance->param_count; i++) {
        struct param_weights weights = covariance->params[i];
        for (size_t lane = 0; lane < LANES; lane++) {
            float gap = others[i].size.at[lane] - config[i].size;
            sum.at[lane] +=
                weights.size.value * square(gap) + (gap != 0 ? weights.change.value : 0) +
                weights.oddness.value * square(others[i].oddness.at[lane] - config[i].oddness);
        }
    }
    for (size_t lane = 0; lane < LANES; lane++)
        sum.at[lane] = sqrtf(3 * sum.at[lane]);
    return sum;
}

struct lanes covariance_between(const struct covariance *covariance, const struct traits *config,
                                const struct lane_traits *others) {
    struct lanes sum = {0}, distance = distances(covariance, config, others);
    for (size_t i = 0; i < covariance->param_count; i++)
        for (size_t lane = 0; lane < LANES; lane++) {
            sum.at[lane] += size_trend * config[i].size * others[i].size.at[lane] +
                            oddness_trend * config[i].oddness * others[i].oddness.at[lane];
        }
    for (size_t lane = 0; lane < LANES; lane++) {
        float near = (1 + distance.at[lane]) * expf(-distance.at[lane]);
        sum.at[lane] += 1 + covariance->amplitude.value * near;
    }
    return sum;
}

float covariance_with_itself(const struct covariance *covariance, const struct traits *config) {
    float sum = 1 + covariance->amplitude.value;
    for (size_t i = 0; i < covariance->param_count; i++)
        sum += size_trend * square(config[i].size) + oddness_trend * square(config[i].oddness);
    return sum;
}

float covariance_noise(const struct covariance *covariance) {
    return least_noise + covariance->noise.value;
}

void covariance_blame(struct covariance *covariance, const struct traits *config,
                      const struct lane_traits *others, struct lanes derivatives) {
    struct lanes by_square, distance = distances(covariance, config, others);
    for (size_t lane = 0; lane < LANES; lane++) {
        float faded = derivatives.at[lane] * expf(-distance.at[lane]);
        covariance->amplitude.derivative += faded * (1 + distance.at[lane]);
        by_square.at[lane] = -1.5F * covariance->amplitude.value * faded;
    }
    for (size_t i = 0; i < covariance->param_count; i++) {
        float size = 0, oddness = 0, change = 0;
        for (size_t lane = 0; lane < LANES; lane++) {
            float gap = others[i].size.at[lane] - config[i].size, by = by_square.at[lane];
            size += by * square(gap);
            oddness += by * square(others[i].oddness.at[lane] - config[i].oddness);
            change += gap != 0 ? by : 0;
        }
        covariance->params[i].size.derivative += size;
        covariance->params[i].oddness.derivative += oddness;
        covariance->params[i].change.derivative += change;
    }
}

void covariance_blame_noise(struct covariance *covariance, float derivative) {
    covariance->noise.derivative += derivative;
}

/* In the weight's logarithm, and of bounded length. */
static void step(struct weight *weight) {
    float slope = weight->derivative * weight->value - logf(weight->value / weight->usual);
    weight->value *= expf(step_size * slope / (1 + step_damping * fabsf(slope)));
    weight->derivative = 0;
}

void covariance_learn(struct covariance *covariance) {
    step(&covariance->amplitude);
    step(&covariance->noise);
    for (size_t i = 0; i < covariance->param_count; i++) {
        step(&covariance->params[i].size);
        step(&covariance->params[i].oddness);
        step(&covariance->params[i].change);
    }
}
