#include "farm/search/forest.h"

#include <math.h>
#include <stdbool.h>

enum { TREES = 12, CUTS_TRIED = 2 };
static const double roundness_share = 0.3, product_share = 0.21, ratio_share = 0.09; /* of cuts */
static const float negligible_merit = 0.01F;

/* Whether traits[first] + weight * traits[second] is below the limit. Sizes are logarithms, so this
 * can ask about a product, such as the threads in a block, or a ratio. */
struct cut {
    size_t first, second;
    float weight, limit;
};

struct node {
    struct example *examples;
    struct guess *guesses;
    size_t example_count, guess_count;
};

static float measure(const struct cut *cut, const float *traits) {
    return traits[cut->first] + cut->weight * traits[cut->second];
}

/* False if it would not part the examples. */
static bool draw_cut(const struct node *node, size_t param_count, struct rng *rng,
                     struct cut *cut) {
    *cut = (struct cut){.first = rng_below(rng, param_count)};
    double kind = rng_unit(rng);
    if (kind < roundness_share) {
        cut->first += param_count;
    } else if (kind < roundness_share + product_share + ratio_share) {
        cut->second = rng_below(rng, param_count);
        cut->weight = kind < roundness_share + product_share ? 1 : -1;
    }
    float least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < node->example_count; i++) {
        float at = measure(cut, node->examples[i].traits);
        least = at < least ? at : least;
        most = at > most ? at : most;
    }
    cut->limit = least + (float)rng_unit(rng) * (most - least);
    return most - least > 1e-4F && least < cut->limit && cut->limit <= most;
}

/* The more of the merits' variance that the cut explains, the higher. */
static float gain_of(const struct node *node, const struct cut *cut, float total) {
    float count = 0, sum = 0;
    for (size_t i = 0; i < node->example_count; i++) {
        float is_below = (float)(measure(cut, node->examples[i].traits) < cut->limit);
        count += is_below;
        sum += is_below * node->examples[i].merit;
    }
    return sum * sum / count + (total - sum) * (total - sum) / ((float)node->example_count - count);
}

static bool choose_cut(const struct node *node, float total, size_t param_count, struct rng *rng,
                       struct cut *best) {
    float best_gain = -1;
    for (int drawn = 0, tried = 0; drawn < 4 * CUTS_TRIED && tried < CUTS_TRIED; drawn++) {
        struct cut cut;
        if (!draw_cut(node, param_count, rng, &cut))
            continue;
        float gain = gain_of(node, &cut, total);
        *best = gain > best_gain ? cut : *best;
        best_gain = gain > best_gain ? gain : best_gain;
        tried += node->example_count == 2 ? CUTS_TRIED : 1; /* any cut does as well as another */
    }
    return best_gain >= 0;
}

/* Returns what is below the cut, and leaves the rest in the node. */
static struct node split(struct node *node, const struct cut *cut) {
    struct node below = {.examples = node->examples, .guesses = node->guesses};
    for (size_t i = 0; i < node->example_count; i++) {
        struct example example = node->examples[i];
        node->examples[i] = below.examples[below.example_count];
        below.examples[below.example_count] = example;
        below.example_count += measure(cut, example.traits) < cut->limit;
    }
    for (size_t i = 0; i < node->guess_count; i++) {
        struct guess guess = node->guesses[i];
        node->guesses[i] = below.guesses[below.guess_count];
        below.guesses[below.guess_count] = guess;
        below.guess_count += measure(cut, guess.traits) < cut->limit;
    }
    *node = (struct node){node->examples + below.example_count, node->guesses + below.guess_count,
                          node->example_count - below.example_count,
                          node->guess_count - below.guess_count};
    return below;
}

/* Adds the tree's answer to each guess. */
static void grow(struct node node, size_t param_count, struct rng *rng) {
    while (node.guess_count) {
        float total = 0, most = 0;
        for (size_t i = 0; i < node.example_count; i++) {
            total += node.examples[i].merit;
            most = node.examples[i].merit > most ? node.examples[i].merit : most;
        }
        struct cut cut = {0};
        float mean = total / (float)node.example_count;
        if (most - mean > negligible_merit && choose_cut(&node, total, param_count, rng, &cut)) {
            grow(split(&node, &cut), param_count, rng);
            continue;
        }
        for (size_t i = 0; i < node.guess_count; i++) {
            node.guesses[i].sum += mean;
            node.guesses[i].squares += mean * mean;
        }
        return;
    }
}

void forest_guess(struct example *examples, size_t example_count, struct guess *guesses,
                  size_t guess_count, size_t param_count, struct rng *rng) {
    for (size_t i = 0; i < guess_count; i++)
        guesses[i].sum = guesses[i].squares = 0;
    for (int tree = 0; tree < TREES; tree++)
        grow((struct node){examples, guesses, example_count, guess_count}, param_count, rng);
    for (struct guess *guess = guesses; guess < guesses + guess_count; guess++) {
        float mean = guess->sum / TREES;
        guess->score = mean + sqrtf(fmaxf(0, guess->squares / TREES - mean * mean));
    }
}
