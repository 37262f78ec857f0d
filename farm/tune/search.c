#include "farm/tune/search.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "farm/search/layout.h"
#include "farm/search/strategy.h"
#include "farm/tune/feed.h"
#include "farm/tune/leaders.h"
#include "farm/tune/screen.h"
#include "farm/tune/search_history.h"

enum { MOST_SUGGESTED = 8 };

struct problem_search {
    kfarm_tuning *tuning;
    struct problem *problem;
    struct strategy *strategy;
    struct feed feed;
    int64_t started_us, deadline_us;
    config_list doubted; /* passed over in this run, because of their probes */
    bool has_proposed, has_failed;
    bool has_result;  /* of a config that works */
    bool is_complete; /* an earlier run has met the budget */
};

/* What the GPU's limits or the host rule out costs no budget. A failure ends the proposal. */
static bool admit(void *user, size_t slot) {
    struct problem_search *search = user;
    search->has_failed = !plan_one(&search->tuning->plan, search->problem, slot) ||
                         !context_poll(&search->tuning->context);
    return search->has_failed ||
           search->problem->slots[slot]->built.outcome == KFARM_OUTCOME_PENDING;
}

static void tell(struct problem_search *search, const struct tune_config *config) {
    bool works = config_outcome(config) == KFARM_OUTCOME_OK;
    search->has_result |= works;
    size_t slot = problem_slot(search->problem, config->built.point);
    strategy_tell(search->strategy, slot,
                  works ? contestant_median(&config->trial->contestant) : INFINITY);
    if (config->built.outcome == KFARM_OUTCOME_OK && config->built.origin == KFARM_ORIGIN_COMPILED)
        strategy_tell_cost(search->strategy, slot, (double)config->built.compile_us / 1e6);
}

static void spend(struct problem *problem) {
    problem->tried++;
    problem->to_try -= problem->to_try > 0;
}

static bool resume(struct problem_search *search, const struct grid *grid) {
    kfarm_tuning *tuning = search->tuning;
    struct search_history history = {0};
    bool ok = search_history_read(tuning, search->problem, &history);
    for (size_t i = 0; ok && i < history.finished.count; i++) {
        tell(search, history.finished.items[i]);
        spend(search->problem);
    }
    for (size_t i = 0; ok && i < history.cached.count; i++)
        strategy_favour(search->strategy, history.cached.items[i]);
    search->is_complete = history.is_complete;
    /* Half of a small budget is left for configs that are not like any earlier winner. */
    if (ok && !tuning->context.options.force)
        leaders_suggest(&tuning->context, tuning->store, search->problem, grid, search->strategy,
                        MIN(MOST_SUGGESTED, (search->problem->to_try + 1) / 2));
    free(history.finished.items);
    free(history.cached.items);
    return ok;
}

static size_t unscreened(const struct problem *problem) {
    return problem->arrived.count - problem->screened;
}

/* A later proposal rests on more results, so the search makes only enough to last the workers
 * through a turn on the GPU, and none while the GPU is far behind. */
static bool has_room(const struct problem_search *search, size_t proposed) {
    const struct tune_budget *budget = &search->tuning->plan.budget;
    size_t workers = search->feed.workers, building = search->problem->building + proposed;
    if (!budget->adapts && budget->seconds == 0)
        return true;
    if (search->tuning->context.options.no_overlap &&
        search->problem->building + unscreened(search->problem))
        return false;
    return building <= workers + workers / 4 &&
           building + unscreened(search->problem) <= 2 * workers;
}

/* The budget `auto` follows the results, and a late one can set a search going again. */
static void review_budget(struct problem_search *search) {
    struct problem *problem = search->problem;
    if (search->tuning->plan.budget.is_auto) {
        size_t wanted = search->is_complete ? 0 : strategy_wanted(search->strategy);
        problem->has_settled = !wanted;
        problem->to_try = strategy_is_exhausted(search->strategy)
                              ? 0
                              : MIN(wanted, problem->slot_count - problem->tried);
    }
    if (search->has_proposed && clock_now_us() >= search->deadline_us)
        problem->to_try = 0;
}

static bool top_up(struct problem_search *search) {
    struct problem *problem = search->problem;
    ARRAY(size_t) points = {0};
    bool ok = true;
    while (ok && problem->to_try && has_room(search, points.count)) {
        size_t slot = strategy_propose(search->strategy);
        if (slot == GRID_NONE) {
            problem->to_try = 0;
            break;
        }
        size_t point = problem_point(problem, slot);
        ARRAY_PUSH(points, point);
        spend(problem);
        ok = !search->has_failed && search_history_note(search->tuning, problem, point);
    }
    ok = ok && (!points.count || feed_submit(&search->feed, points.items, points.count));
    if (ok && points.count && !search->has_proposed) {
        /* The timing worker makes the tensors while the first configs compile. */
        const struct tune_config *first = problem->slots[problem_slot(problem, points.items[0])];
        ok = feed_collect(&search->feed, false) &&
             (!problem->building || search->tuning->context.options.no_overlap ||
              bench_prepare(search->tuning->bench, first, false));
    }
    search->has_proposed = true;
    free(points.items);
    return ok;
}

/* Screens one config, or waits briefly for one. */
static bool take_step(struct problem_search *search) {
    struct problem *problem = search->problem;
    bool can_screen =
        unscreened(problem) && !(search->tuning->context.options.no_overlap && problem->building);
    if (can_screen) {
        struct tune_config *config = problem->arrived.items[problem->screened++];
        if (!screen_config(search->tuning, search->feed.reference, config))
            return false;
        tell(search, config);
    }
    if (!feed_collect(&search->feed, !can_screen && problem->building))
        return false;
    for (size_t i = 0; i < search->feed.failed.count; i++) {
        struct tune_config *config = search->feed.failed.items[i];
        tell(search, config);
        if (config->passed_over)
            ARRAY_PUSH(search->doubted, config);
    }
    search->feed.failed.count = 0;
    return true;
}

/* Compiles in full what the probes rejected, if they have turned out to mislead, if nothing else
 * works, or if the search has reached every config and so can be a whole sweep. */
static bool judge_doubted(struct problem_search *search) {
    struct problem *problem = search->problem;
    bool is_over = !problem->to_try && !problem->building && !unscreened(problem);
    if (strategy_is_exhausted(search->strategy) || (is_over && !search->has_result))
        search->feed.probes.is_distrusted = true;
    if (!search->feed.probes.is_distrusted || !search->doubted.count)
        return true;
    size_t count = search->doubted.count, *points = mem_zeroed(count, sizeof *points);
    for (size_t i = 0; i < count; i++) {
        struct tune_config *config = search->doubted.items[i];
        points[i] = config->built.point;
        *config =
            (struct tune_config){.built = {.point = points[i], .worker = -1}, .problem = problem};
    }
    search->doubted.count = 0;
    bool ok = feed_submit(&search->feed, points, count);
    free(points);
    return ok;
}

/* When nothing is left but compiles that are late and unpromising, it passes them over. They are
 * cancelled when the feed closes. */
static void give_up_stragglers(struct problem_search *search) {
    struct problem *problem = search->problem;
    const struct feed *feed = &search->feed;
    if (!search->tuning->plan.budget.adapts || problem->to_try || unscreened(problem) ||
        !feed_usual_us(feed) || strategy_is_exhausted(search->strategy))
        return;
    int64_t now_us = clock_now_us();
    const struct feed_wait *wait, *end = feed->waits.items + feed->waits.count;
    for (wait = feed->waits.items; wait < end; wait++)
        if (!strategy_gives_up(
                search->strategy, problem_slot(problem, wait->config->built.point),
                (struct wait_times){.waited_s = (double)(now_us - wait->since_us) / 1e6,
                                    .usual_s = (double)feed_usual_us(feed) / 1e6,
                                    .search_s = (double)(now_us - search->started_us) / 1e6}))
            return;
    for (wait = feed->waits.items; wait < end; wait++) {
        config_pass_over(
            wait->config,
            arena_printf(&search->tuning->context.arena,
                         "it was not built after %.1f s, and the other results make it "
                         "unlikely to win",
                         (double)(now_us - wait->since_us) / 1e6));
        wait->config->built.started_us = wait->since_us;
        wait->config->built.finished_us = now_us;
    }
    problem->building = 0;
}

/* The problems that are still to be searched have equal shares of the time that is left. */
static int64_t deadline_of(const kfarm_tuning *tuning, const struct problem *problem) {
    if (tuning->plan.budget.seconds == 0)
        return INT64_MAX;
    int64_t now_us = clock_now_us(), shares = 1;
    for (size_t i = problem->index + 1; i < tuning->plan.problem_count; i++)
        shares += tuning->plan.problems[i].slot_count && !tuning->plan.problems[i].finished;
    int64_t end_us =
        tuning->context.counts.started_us + (int64_t)(tuning->plan.budget.seconds * 1e6);
    return now_us + (end_us - now_us) / shares;
}

bool search_run(kfarm_tuning *tuning, struct problem *problem) {
    struct arena arena = {0};
    struct grid grid = layout_grid(tuning->context.spec, problem_point(problem, 0),
                                   tuning->plan.point_step, problem->slot_count, &arena);
    struct problem_search search = {.tuning = tuning,
                                    .problem = problem,
                                    .started_us = clock_now_us(),
                                    .deadline_us = deadline_of(tuning, problem)};
    search.strategy = strategy_create(
        &grid, &(struct strategy_options){tuning->plan.budget.adapts, tuning->context.options.seed,
                                          admit, &search});
    problem->to_try = budget_configs(&tuning->plan.budget, problem);
    problem->absent.built.outcome = KFARM_OUTCOME_PRUNED;
    problem->absent.message = "the search did not try it within its budget";
    /* Random sampling is decided by its seed alone, and meets what is stored as it goes. */
    bool ok = feed_open(&search.feed, tuning, problem) &&
              (!tuning->plan.budget.adapts || resume(&search, &grid));
    review_budget(&search);
    while (ok && (problem->to_try || problem->building || unscreened(problem))) {
        ok = top_up(&search) && take_step(&search);
        review_budget(&search);
        ok = ok && judge_doubted(&search);
        if (ok)
            give_up_stragglers(&search);
    }
    feed_close(&search.feed);
    free(search.doubted.items);
    /* Where all are pruned, only the other shards' configs can say whether that is a failure. */
    ok = ok && (problem->tried || plan_whole(&tuning->plan, problem));
    problem->to_try = 0;
    if (ok)
        plan_tidy(problem);
    if (ok && problem->configs.count == problem->slot_count && !problem_count_passed_over(problem))
        problem->tried = 0;
    if (problem->tried < budget_configs(&tuning->plan.budget, problem))
        problem->ended_after_seconds = tuning->plan.budget.seconds;
    strategy_free(search.strategy);
    arena_free(&arena);
    return ok;
}
