#include "farm/tune/feed.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"

bool feed_open(struct feed *feed, kfarm_tuning *tuning, struct problem *problem) {
    *feed = (struct feed){.tuning = tuning,
                          .problem = problem,
                          .twins.is_of_search = true,
                          .wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    if (feed->wake_fd < 0)
        return error_errno(&tuning->context.error, ERROR_MACHINE,
                           "cannot make a descriptor to poll");
    feed->pool = farm_pool_acquire(tuning->context.farm, &tuning->context.error);
    if (!feed->pool)
        return false;
    farm_pool_release(tuning->context.farm);
    feed->workers = (size_t)pool_max_workers(feed->pool);
    feed->workers_before = pool_workers_started(feed->pool);
    return true;
}

static void wake(void *user, const kfarm_result *result) {
    (void)result;
    eventfd_write(((const struct feed *)user)->wake_fd, 1);
}

bool feed_submit(struct feed *feed, const size_t *points, size_t count) {
    struct problem *problem = feed->problem;
    struct sweep_part part = {.since_us = feed->tuning->context.counts.started_us,
                              .jobs_to_come = problem->building + problem->to_try,
                              .no_reference = feed->reference || problem->has_reference};
    if (feed->tuning->plan.budget.adapts) {
        feed->twins.jobs = (int64_t)(problem->tried + problem->to_try);
        part.probes = &feed->probes;
        part.twins = &feed->twins;
    }
    int64_t now_us = clock_now_us();
    kfarm_sweep *sweep;
    if (!build_submit_part(feed->tuning->builder, points, count,
                           (kfarm_sweep_options){.on_result = wake, .user = feed}, part, &sweep))
        return false;
    ARRAY_PUSH(feed->parts, (struct feed_part){sweep, 0});
    problem->building += count;
    for (size_t i = 0; i < count; i++)
        ARRAY_PUSH(feed->waits,
                   (struct feed_wait){problem->slots[problem_slot(problem, points[i])], now_us});
    return true;
}

static void end_wait(struct feed *feed, const struct tune_config *config) {
    struct feed_wait *wait = feed->waits.items;
    while (wait->config != config)
        wait++;
    int64_t time_us = config->built.finished_us - wait->since_us;
    *wait = feed->waits.items[--feed->waits.count];
    if (config->built.outcome != KFARM_OUTCOME_OK || config->built.origin != KFARM_ORIGIN_COMPILED)
        return;
    ARRAY_PUSH(feed->compiles_us, time_us);
    size_t at = feed->compiles_us.count - 1;
    for (; at > 0 && feed->compiles_us.items[at - 1] > time_us; at--)
        feed->compiles_us.items[at] = feed->compiles_us.items[at - 1];
    feed->compiles_us.items[at] = time_us;
}

int64_t feed_usual_us(const struct feed *feed) {
    return feed->compiles_us.count ? feed->compiles_us.items[feed->compiles_us.count / 2] : 0;
}

static bool collect_part(struct feed *feed, struct feed_part *part) {
    for (; part->taken < kfarm_sweep_count(part->sweep); part->taken++) {
        struct tune_config *config;
        if (!build_take(feed->tuning->builder, part->sweep, 0, &config))
            return false;
        if (!config)
            break;
        end_wait(feed, config);
        if (config->built.outcome == KFARM_OUTCOME_PRUNED)
            config_pass_over(config,
                             arena_printf(&feed->tuning->context.arena,
                                          "compiled without optimizing, it %s", config->built.log));
        if (config->built.outcome != KFARM_OUTCOME_OK)
            ARRAY_PUSH(feed->failed, config);
        else if (!feed->reference)
            feed->reference = part->sweep;
    }
    return true;
}

static void free_spent_parts(struct feed *feed) {
    size_t kept = 0;
    for (size_t i = 0; i < feed->parts.count; i++) {
        struct feed_part part = feed->parts.items[i];
        if (part.sweep != feed->reference && part.taken == kfarm_sweep_count(part.sweep) &&
            kfarm_sweep_wait(part.sweep, 0) != KFARM_PENDING)
            kfarm_sweep_free(part.sweep);
        else
            feed->parts.items[kept++] = part;
    }
    feed->parts.count = kept;
}

bool feed_collect(struct feed *feed, bool wait) {
    eventfd_t signals;
    if (wait)
        poll(&(struct pollfd){.fd = feed->wake_fd, .events = POLLIN}, 1, BUILD_POLL_MS);
    eventfd_read(feed->wake_fd, &signals);
    for (size_t i = 0; i < feed->parts.count; i++)
        if (!collect_part(feed, &feed->parts.items[i]))
            return false;
    free_spent_parts(feed);
    return context_poll(&feed->tuning->context);
}

void feed_close(struct feed *feed) {
    for (size_t i = 0; i < feed->parts.count; i++)
        kfarm_sweep_cancel(feed->parts.items[i].sweep);
    for (size_t i = 0; i < feed->parts.count; i++)
        kfarm_sweep_free(feed->parts.items[i].sweep);
    if (feed->pool)
        feed->tuning->context.counts.workers_started +=
            (size_t)(pool_workers_started(feed->pool) - feed->workers_before);
    if (feed->wake_fd >= 0)
        close(feed->wake_fd);
    free(feed->parts.items);
    free(feed->failed.items);
    free(feed->waits.items);
    free(feed->compiles_us.items);
}
