#include "farm/tune/race.h"

#include <math.h>
#include <string.h>

#include "farm/tune/stats.h"

enum {
    FEW_RUNNERS = 4,      /* so few go straight to the final */
    FULL_BUDGETS = 8,     /* more finalists than this share that many budgets */
    LEAST_SAMPLES = 10,   /* for a finalist, however slow */
    CROWDED_SAMPLES = 24, /* the least that sharing leaves a finalist */
    MOST_SAMPLES = 5000,
    EXTENSIONS = 3, /* of a final whose noise hides a difference that matters */
};
static const double hopeless = 2;    /* beyond any drift of the clocks */
static const double confidence = 3;  /* standard errors */
static const double equal = 0.0025;  /* a smaller difference is a tie, however certain */
static const double matters = 0.005; /* a larger one is worth more samples */

static const struct round {
    size_t samples;
    double margin; /* a runner that is surely this much behind is beaten */
} rounds[] = {{RACE_SCREEN_SAMPLES, 0.03}, {12, 0.005}};

struct field {
    struct runner **runners;
    size_t count;
};

enum step { STEP_DONE, STEP_SPOILT, STEP_STOPPED };

static struct stats runner_stats(const struct runner *runner) {
    return stats_of(runner->samples_us.items, runner->samples_us.count);
}

double runner_median(const struct runner *runner) {
    return runner_stats(runner).median;
}

static struct gap gap_between(const struct runner *a, const struct runner *b) {
    return stats_gap(a->samples_us.items, b->samples_us.items, a->samples_us.count);
}

static void narrow(struct field *field, enum standing standing) {
    size_t kept = 0;
    for (size_t i = 0; i < field->count; i++)
        if (field->runners[i]->standing == standing)
            field->runners[kept++] = field->runners[i];
    field->count = kept;
}

static struct runner *lowest_median(struct field field) {
    struct runner *best = field.runners[0];
    double least = INFINITY;
    for (size_t i = 0; i < field.count; i++) {
        double median = runner_median(field.runners[i]);
        if (median < least) {
            least = median;
            best = field.runners[i];
        }
    }
    return best;
}

/* Of runners that have just run together. */
static struct runner *fastest(struct field field) {
    struct runner *anchor = lowest_median(field), *best = anchor;
    double least = 0;
    for (size_t i = 0; i < field.count; i++) {
        double gap = gap_between(field.runners[i], anchor).size;
        if (gap < least) {
            least = gap;
            best = field.runners[i];
        }
    }
    return best;
}

static enum step run_heat(struct race *race, struct field field, size_t samples, bool afresh) {
    if (!race->heat(race, field.runners, field.count, samples))
        return STEP_STOPPED;
    for (size_t i = 0; i < field.count; i++)
        if (field.runners[i]->standing == STANDING_FAILED)
            return STEP_SPOILT;
    for (size_t i = 0; afresh && i < field.count; i++) {
        struct runner *runner = field.runners[i];
        double *items = runner->samples_us.items;
        memmove(items, items + runner->samples_us.count - samples, samples * sizeof *items);
        runner->samples_us.count = samples;
    }
    return STEP_DONE;
}

static void drop_hopeless(const struct race *race, struct field *field) {
    double limit = hopeless * (runner_median(lowest_median(*field)) + race->tick_us);
    for (size_t i = 0; i < field->count; i++)
        if (runner_stats(field->runners[i]).min > limit)
            field->runners[i]->standing = STANDING_BEATEN;
    narrow(field, STANDING_CONTENDER);
}

static void drop_slower(const struct race *race, struct field heat, double margin) {
    const struct runner *leader = fastest(heat);
    struct stats lead = runner_stats(leader);
    for (size_t i = 0; i < heat.count; i++) {
        struct gap gap = gap_between(heat.runners[i], leader);
        /* Interference only slows a launch, so a best sample as good as the leader's is hope. */
        if (gap.size - confidence * gap.error > margin * lead.median + race->tick_us &&
            runner_stats(heat.runners[i]).min > lead.min)
            heat.runners[i]->standing = STANDING_BEATEN;
    }
}

/* A large field runs as several heats, and a runner can lose only to one in its own. */
static enum step run_round(struct race *race, struct field *field, struct round round) {
    size_t heats = (field->count + RACE_HEAT_LIMIT - 1) / RACE_HEAT_LIMIT;
    for (size_t i = 0; i < heats; i++) {
        size_t first = field->count * i / heats, end = field->count * (i + 1) / heats;
        struct field heat = {field->runners + first, end - first};
        enum step step = run_heat(race, heat, round.samples, true);
        if (step != STEP_DONE)
            return step;
        drop_slower(race, heat, round.margin);
    }
    narrow(field, STANDING_CONTENDER);
    return STEP_DONE;
}

static void fit_one_heat(struct field *field) {
    if (field->count <= RACE_HEAT_LIMIT)
        return;
    double *medians = mem_zeroed(field->count, sizeof *medians);
    for (size_t i = 0; i < field->count; i++)
        medians[i] = runner_median(field->runners[i]);
    for (size_t i = 0; i < field->count; i++) {
        size_t ahead = 0;
        for (size_t j = 0; j < field->count; j++)
            ahead += medians[j] < medians[i] || (medians[j] == medians[i] && j < i);
        if (ahead >= RACE_HEAT_LIMIT)
            field->runners[i]->standing = STANDING_BEATEN;
    }
    free(medians);
    narrow(field, STANDING_CONTENDER);
}

static size_t final_samples(const struct race *race, struct field field) {
    double each_us = runner_median(lowest_median(field)) + race->overhead_us;
    double samples = fmin(fmax(race->repeat_us / each_us, LEAST_SAMPLES), MOST_SAMPLES);
    if (!race->everyone && field.count > FULL_BUDGETS)
        samples =
            fmax(samples * FULL_BUDGETS / (double)field.count, fmin(samples, CROWDED_SAMPLES));
    return (size_t)samples;
}

/* Narrows the field to the tied. True if noise may hide a difference that matters among them. */
static bool call_ties(const struct race *race, struct field *field) {
    const struct runner *leader = fastest(*field);
    double time = runner_median(leader);
    bool unsure = false;
    for (size_t i = 0; i < field->count; i++) {
        struct gap gap = gap_between(field->runners[i], leader);
        double noise = confidence * gap.error;
        bool tied = gap.size <= fmax(noise, fmax(equal * time, race->tick_us / 2));
        field->runners[i]->standing = tied ? STANDING_TIED : STANDING_FINALIST;
        unsure |= tied && noise > fmax(matters * time, race->tick_us / 2);
    }
    narrow(field, STANDING_TIED);
    return unsure;
}

static enum step run_final(struct race *race, struct field *field) {
    size_t samples = final_samples(race, *field);
    for (int extension = 0;; extension++) {
        enum step step = run_heat(race, *field, samples, extension == 0);
        if (step != STEP_DONE || !call_ties(race, field) || race->everyone ||
            extension == EXTENSIONS)
            return step;
    }
}

static enum step run_once(struct race *race, struct field *field) {
    enum step step = STEP_DONE;
    if (!race->everyone) {
        drop_hopeless(race, field);
        for (size_t i = 0; i < COUNT_OF(rounds) && step == STEP_DONE; i++)
            if (field->count > FEW_RUNNERS && rounds[i].samples < final_samples(race, *field))
                step = run_round(race, field, rounds[i]);
    } else if (field->count > RACE_HEAT_LIMIT) {
        step = run_round(race, field, (struct round){final_samples(race, *field), 0});
    }
    if (step != STEP_DONE)
        return step;
    fit_one_heat(field);
    return run_final(race, field);
}

void race_reopen(struct race *race) {
    for (size_t i = 0; i < race->count; i++)
        if (race->runners[i]->standing != STANDING_FAILED)
            race->runners[i]->standing = STANDING_CONTENDER;
}

bool race_run(struct race *race, struct runner **winner) {
    struct field field = {mem_zeroed(race->count, sizeof *field.runners), 0};
    enum step step;
    do {
        for (field.count = 0; field.count < race->count; field.count++)
            field.runners[field.count] = race->runners[field.count];
        narrow(&field, STANDING_CONTENDER);
        step = field.count ? run_once(race, &field) : STEP_DONE;
        if (step == STEP_SPOILT) /* those that the failed one beat deserve another go */
            race_reopen(race);
    } while (step == STEP_SPOILT);
    *winner = step == STEP_DONE && field.count ? field.runners[0] : NULL;
    free(field.runners);
    return step == STEP_DONE;
}
