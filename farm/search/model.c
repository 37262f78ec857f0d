#include "farm/search/model.h"

#include <math.h>

#include "base/mem.h"
#include "farm/search/cholesky.h"
#include "farm/search/covariance.h"

/* Widens each guess: times are rougher than the covariance expects, and the prior can be wrong. */
static const float humility = 1.3F;

_Static_assert((int)MODEL_MOST_EXAMPLES <= (int)CHOLESKY_MOST_ROWS, "an example is a row");

struct model {
    const struct grid *grid;
    struct traits_range *ranges;
    struct covariance *covariance;

    size_t known, count;
    float best;            /* merit, in standard deviations above the mean */
    struct traits *traits; /* of each example, then of a guess for each lane */
    struct cholesky factor;
    /* Divided by the factor: in lane 0 the merit less its prior, and in lane 1 the cost. */
    struct lanes surprises[MODEL_MOST_EXAMPLES];

    struct lane_traits *batch; /* the configs that `columns` is about */
    struct lanes columns[MODEL_MOST_EXAMPLES];
};

struct model *model_create(const struct grid *grid) {
    struct model *model = mem_zeroed(1, sizeof *model);
    model->grid = grid;
    model->ranges = traits_ranges(grid);
    model->covariance = covariance_create(grid->param_count);
    model->traits =
        mem_zeroed((MODEL_MOST_EXAMPLES + LANES) * grid->param_count, sizeof *model->traits);
    model->batch = mem_zeroed(grid->param_count, sizeof *model->batch);
    return model;
}

void model_free(struct model *model) {
    free(model->ranges);
    covariance_free(model->covariance);
    free(model->traits);
    free(model->batch);
    free(model);
}

static size_t at_most(size_t value, size_t limit) {
    return value < limit ? value : limit;
}

static struct traits *traits_at(const struct model *model, size_t row) {
    return model->traits + row * model->grid->param_count;
}

/* GPUs are built in powers of two, so a very odd value is expected to cost a standard deviation of
 * merit, and so is a very unusual size of block. Results that say otherwise outweigh that. */
static float prior_merit(const struct model *model, size_t row) {
    float cost = 0;
    for (size_t i = 0; i < model->grid->param_count; i++)
        cost += traits_at(model, row)[i].oddness + traits_at(model, row)[i].misfit;
    return -cost;
}

/* Lanes past the rows in use get stale traits, and nothing reads what comes of them. */
static void load_batch(struct model *model, size_t first_row) {
    for (size_t i = 0; i < model->grid->param_count; i++)
        for (size_t lane = 0; lane < LANES; lane++) {
            model->batch[i].size.at[lane] = traits_at(model, first_row + lane)[i].size;
            model->batch[i].oddness.at[lane] = traits_at(model, first_row + lane)[i].oddness;
        }
}

static void compare_batch(struct model *model, size_t first_row, size_t example_count) {
    load_batch(model, first_row);
    for (size_t row = 0; row < example_count; row++)
        model->columns[row] =
            covariance_between(model->covariance, traits_at(model, row), model->batch);
}

static void factorize(struct model *model) {
    for (size_t first = 0; first < model->count; first += LANES) {
        size_t end = at_most(first + LANES, model->count);
        compare_batch(model, first, end);
        for (size_t row = first; row < end; row++)
            model->columns[row].at[row - first] += covariance_noise(model->covariance);
        cholesky_extend(&model->factor, model->columns, first, end);
    }
}

static void take_merits(struct model *model, const struct example *examples) {
    float mean = 0, variance = 1e-12F, known = (float)model->known;
    for (size_t i = 0; i < model->known; i++)
        mean += examples[i].merit / known;
    for (size_t i = 0; i < model->known; i++)
        variance += (examples[i].merit - mean) * (examples[i].merit - mean) / known;
    model->best = model->known > 1 ? 0 : 1; /* with nothing to compare, it aims above the mean */
    for (size_t i = 0; i < model->known; i++) {
        float merit = (examples[i].merit - mean) / sqrtf(variance);
        model->best = fmaxf(model->best, merit);
        model->surprises[i] = (struct lanes){{merit - prior_merit(model, i), examples[i].cost}};
    }
    cholesky_forward(&model->factor, model->surprises, 0, model->known);
}

void model_fit(struct model *model, const struct example *examples, size_t known, size_t count) {
    model->known = known;
    model->count = count;
    for (size_t i = 0; i < count; i++)
        traits_of(model->grid, model->ranges, examples[i].index, traits_at(model, i));
    factorize(model);
    take_merits(model, examples);
}

/* The mean of max(0, x), for a normal x. */
static double expected_gain(double mean, double deviation) {
    double z = mean / deviation;
    return fmax(0, mean * erfc(-z / M_SQRT2) / 2 + deviation * exp(-z * z / 2) / sqrt(2 * M_PI));
}

static void guess_batch(struct model *model, struct guess *guesses, size_t count) {
    const size_t first = MODEL_MOST_EXAMPLES;
    for (size_t i = 0; i < count; i++)
        traits_of(model->grid, model->ranges, guesses[i].index, traits_at(model, first + i));
    compare_batch(model, first, model->count);
    cholesky_forward(&model->factor, model->columns, 0, model->count);
    struct lanes shift = {0}, cost = {0}, explained = {0};
    for (size_t row = 0; row < model->count; row++) {
        struct lanes surprise = row < model->known ? model->surprises[row] : (struct lanes){0};
        for (size_t lane = 0; lane < LANES; lane++) {
            shift.at[lane] += model->columns[row].at[lane] * surprise.at[0];
            cost.at[lane] += model->columns[row].at[lane] * surprise.at[1];
            explained.at[lane] += model->columns[row].at[lane] * model->columns[row].at[lane];
        }
    }
    for (size_t i = 0; i < count; i++) {
        float variance = covariance_with_itself(model->covariance, traits_at(model, first + i));
        double lead = prior_merit(model, first + i) + shift.at[i] - model->best;
        double deviation = humility * sqrtf(fmaxf(variance - explained.at[i], 1e-6F));
        guesses[i].gain = expected_gain(lead, deviation);
        guesses[i].chance = erfc(-lead / deviation / M_SQRT2) / 2;
        guesses[i].cost = cost.at[i];
    }
}

void model_guess(struct model *model, struct guess *guesses, size_t count) {
    for (size_t first = 0; first < count; first += LANES)
        guess_batch(model, guesses + first, at_most(count - first, LANES));
}

/* A column of the covariance matrix's inverse for each lane, from row `first` down. */
static void invert_batch(struct model *model, size_t first) {
    for (size_t row = first; row < model->known; row++)
        for (size_t lane = 0; lane < LANES; lane++)
            model->columns[row].at[lane] = row == first + lane;
    cholesky_forward(&model->factor, model->columns, first, model->known);
    cholesky_backward(&model->factor, model->columns, first, model->known);
}

/* With K the matrix and a = (merit - prior) / K, the log likelihood's derivative by K is half of
 * a a' - 1 / K. An item below the diagonal stands for its mirror image too. */
static void blame_row(struct model *model, size_t first, size_t row) {
    struct lanes derivatives = {0};
    for (size_t column = first; column < at_most(first + LANES, row + 1); column++)
        derivatives.at[column - first] =
            model->surprises[row].at[0] * model->surprises[column].at[0] -
            model->columns[row].at[column - first];
    if (row < first + LANES) {
        derivatives.at[row - first] /= 2;
        covariance_blame_noise(model->covariance, derivatives.at[row - first]);
    }
    covariance_blame(model->covariance, traits_at(model, row), model->batch, derivatives);
}

void model_learn(struct model *model) {
    cholesky_backward(&model->factor, model->surprises, 0, model->known);
    for (size_t first = 0; first < model->known; first += LANES) {
        load_batch(model, first);
        invert_batch(model, first);
        for (size_t row = first; row < model->known; row++)
            blame_row(model, first, row);
    }
    covariance_learn(model->covariance);
}
