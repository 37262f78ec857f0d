#include "compilers/nvrtc/farm/job.h"

#include <pthread.h>

#include "compilers/nvrtc/farm/batch_group.h"
#include "farm/core/farm.h"
#include "farm/sweep/probe_policy.h"
#include "farm/sweep/twin_policy.h"

/* The misses of one call of nvrtc_queue. It goes with its last job. */
struct misses {
    const struct dispatch *dispatch;
    pthread_mutex_t lock; /* for the rest, as the first jobs run while the others are submitted */
    struct order waiting; /* those that no job has taken */
    struct twin_policy twins;
    size_t jobs;
    size_t empty_jobs; /* that have yet to take an item; never fewer than the items waiting */
};

/* A job is a place in the pool's queue, and gets its item only when its turn comes, by which time
 * more is known of which compiles are long. */
struct job {
    struct task task; /* first, so that one is the other */
    struct misses *misses;
    struct item *item;
    struct item_list others; /* the rest of its batch */
    int64_t budget_us, fingerprint_us;
    bool is_started, looks_for_twin, found_twin;
    struct buf resume;
};

static const struct settings *settings_of(const struct misses *misses) {
    return farm_settings(misses->dispatch->plan->farm);
}

static struct twin_policy *twins_of(struct misses *misses) {
    struct twin_policy *shared = misses->dispatch->plan->part.twins;
    return shared ? shared : &misses->twins;
}

static void encode(struct task *task, struct pack *pack);
static void finish(struct task *task, const struct pool_outcome *outcome);

/* A batch takes several items, and so leaves other jobs with none to take. */
static bool needs_no_worker(struct task *task) {
    struct job *job = (struct job *)task;
    pthread_mutex_lock(&job->misses->lock);
    bool has_nothing = !job->item && !order_left(&job->misses->waiting);
    pthread_mutex_unlock(&job->misses->lock);
    return has_nothing;
}

/* Submits a job for each waiting item that lacks one, unless the sweep was stopped. With the lock
 * held. */
static void add_jobs(struct misses *misses) {
    static const struct task_type COMPILE = {encode, finish, needs_no_worker};
    const struct digest *family = &misses->dispatch->plan->targets[0].lookup.family;
    while (misses->empty_jobs < order_left(&misses->waiting)) {
        struct job *job = mem_zeroed(1, sizeof *job);
        *job =
            (struct job){.task = {.job.type = COMPILE_REQUEST, .type = &COMPILE}, .misses = misses};
        memcpy(&job->task.job.affinity, family->bytes, sizeof job->task.job.affinity);
        if (!runner_submit(misses->dispatch->runner, &job->task)) {
            free(job);
            return;
        }
        misses->empty_jobs++;
        misses->jobs++;
    }
}

static void free_misses(struct misses *misses) {
    estimates_save(&misses->waiting.estimates, misses->dispatch->plan->layers);
    order_free(&misses->waiting);
    pthread_mutex_destroy(&misses->lock);
    free(misses);
}

/* With the lock held. */
static void take_item(struct job *job, const struct target *near) {
    if (job->item)
        return;
    job->item = order_next(&job->misses->waiting, near);
    job->misses->empty_jobs--;
}

/* Takes the job's item, and decides between a look for a twin and a batch. With the lock held. */
static void start(struct job *job) {
    struct misses *misses = job->misses;
    struct order *waiting = &misses->waiting;
    const struct sweep_plan *plan = misses->dispatch->plan;
    /* Each architecture needs a precompiled header of its own, so each worker keeps to one. */
    bool keeps_to_one = plan->arch_count > 1 && plan->targets[0].scan->headers.entries.count;
    size_t arch = (size_t)job->task.job.pool.seat % plan->arch_count;
    take_item(job, keeps_to_one ? &plan->targets[arch] : NULL);
    job->looks_for_twin = job->item->may_have_twin && settings_of(misses)->twins &&
                          twin_policy_should_look(twins_of(misses));
    job->is_started = true;
    if (job->looks_for_twin || !order_has_group(waiting, job->item))
        return;
    struct batch_limits limits = batching_next(&waiting->batching, order_left(waiting) + 1);
    job->budget_us = limits.budget_us;
    job->others.items = mem_zeroed(limits.size, sizeof(struct item *));
    job->others.count = order_take_group(waiting, job->item, limits.size - 1, job->others.items);
}

static void encode(struct task *task, struct pack *pack) {
    struct job *job = (struct job *)task;
    struct misses *misses = job->misses;
    const struct dispatch *dispatch = misses->dispatch;
    const struct settings *settings = settings_of(misses);
    pthread_mutex_lock(&misses->lock);
    if (!job->is_started) {
        start(job);
    } else if (job->others.count) { /* the batch killed its worker */
        batching_judge(&misses->waiting.batching, BATCH_FAILED, 1 + job->others.count);
        order_put_back(&misses->waiting, job->others.items, job->others.count);
        add_jobs(misses);
        job->others.count = 0;
    }
    /* These are the compiles, running or to come, that could use the job's precompiled header. */
    size_t running = misses->jobs - misses->empty_jobs + job->others.count;
    size_t alike = job->item->target->is_reference
                       ? dispatch->plan->reference_count
                       : running + order_left(&misses->waiting) + dispatch->plan->part.jobs_to_come;
    pthread_mutex_unlock(&misses->lock);

    /* After a worker's death, the job takes the plainest path there is. */
    bool is_plain = task->job.pool.attempts > 1 || settings->dump_dir;
    const struct probe_policy *probes = dispatch->plan->part.probes;
    struct nvrtc_hints hints = {
        .dump_dir = settings->dump_dir,
        .pch = settings->pch && !is_plain,
        /* A header costs about one and a half plain compiles, and its second use repays that. */
        .more_to_come = alike > (size_t)dispatch->workers + 1,
        .twins = job->looks_for_twin && !is_plain,
        .probe = probes && !is_plain && !settings->plain && !job->others.count &&
                 !job->item->target->is_reference && probe_policy_should_probe(probes),
        .load_device = settings->load_check ? settings->device : -1,
        .resume = {job->resume.data, job->resume.size}};
    struct arena arena = {0};
    struct compile_request request;
    if (dispatch_request(dispatch, task, job->item, &arena, &request))
        nvrtc_request_pack(pack, &request, &hints);
    const char **kernels = arena_alloc(&arena, job->others.count, sizeof *kernels);
    for (size_t i = 0; i < job->others.count; i++) {
        struct variant variant = {0};
        sweep_plan_variant(dispatch->plan, job->others.items[i], &arena, &variant, NULL);
        kernels[i] = variant.kernel;
    }
    batch_request_pack(pack, &(struct batch_request){{kernels, job->others.count}, job->budget_us});
    arena_free(&arena);
}

/* Teaches the order, the batching and the twin policy what the reply took. */
static void learn(struct job *job, const struct compile_reply *reply) {
    struct misses *misses = job->misses;
    bool has_twin = reply->resume.size || (reply->origin == ORIGIN_SHARED && reply->fingerprint_us);
    bool is_timed = reply->status == COMPILE_OK && reply->compile_us;
    pthread_mutex_lock(&misses->lock);
    twin_policy_record(twins_of(misses), reply->fingerprint_us, reply->compile_us,
                       has_twin && !job->found_twin);
    if (is_timed && !job->others.count)
        estimates_learn(&misses->waiting.estimates, job->item, reply->compile_us);
    if (is_timed && !job->item->target->is_reference)
        batching_learn(&misses->waiting.batching, reply->compile_us);
    pthread_mutex_unlock(&misses->lock);
    job->found_twin |= has_twin;
    job->fingerprint_us += reply->fingerprint_us;
    dispatch_count(misses->dispatch, reply);
}

/* `reply` is null if there was none. */
static void give_result(struct job *job, struct item *item, const struct pool_outcome *outcome,
                        struct compile_reply *reply, struct arena *arena) {
    const struct dispatch *dispatch = job->misses->dispatch;
    /* A header that gains a KF_ name after the sweep has read it can part a leader from its
     * followers, which would then get the binary of another shape. */
    bool has_entry = reply && (reply->status == COMPILE_OK || reply->status == COMPILE_REJECTED);
    if (has_entry && item->follower && !digest_equal(&reply->key, &item->key))
        *reply = (struct compile_reply){
            .status = COMPILE_BROKE,
            .log = "a header changed during the run, and now uses other KF_ macros; run again"};
    kfarm_result result = dispatch_result(dispatch, &job->task, outcome, reply, arena);
    result.fingerprint_us = job->fingerprint_us;
    dispatch_trace(dispatch, &job->task, outcome, item, NULL, kfarm_outcome_name(result.outcome));
    sweep_results_set(dispatch->results, item, result);
}

static void learn_from_probe(const struct job *job, const struct compile_reply *reply,
                             const struct probe_reply *probe) {
    struct probe_policy *probes = job->misses->dispatch->plan->part.probes;
    if (!probes || job->item->target->is_reference)
        return;
    bool was_doomed = reply->status == COMPILE_REJECTED && reply->compile_us &&
                      strstr(reply->log, PROBE_ERROR_WORDS);
    /* Other failures are quick, and say nothing of what a probe saves. */
    probe_policy_record(probes, probe->time_us,
                        reply->status == COMPILE_OK || was_doomed ? reply->compile_us : 0,
                        probe->error || was_doomed);
    if (reply->status == COMPILE_OK && probe->shared_bytes > reply->resources.shared_bytes)
        probes->is_distrusted = true;
}

static void pass_over(struct job *job, const struct pool_outcome *outcome, const char *error) {
    const struct dispatch *dispatch = job->misses->dispatch;
    dispatch_trace(dispatch, &job->task, outcome, job->item, "probe", "passed over");
    sweep_results_set(dispatch->results, job->item,
                      (kfarm_result){.outcome = KFARM_OUTCOME_PRUNED,
                                     .log = error,
                                     .worker = outcome->worker,
                                     .started_us = outcome->started_us,
                                     .finished_us = outcome->finished_us});
}

/* False if the job has been submitted again. */
static bool finish_alone(struct job *job, const struct pool_outcome *outcome,
                         struct compile_reply *reply, struct arena *arena) {
    if (reply) {
        struct probe_reply probe = probe_reply_unpack(outcome->reply, arena);
        learn(job, reply);
        learn_from_probe(job, reply, &probe);
        if (probe.error) {
            pass_over(job, outcome, probe.error);
            return true;
        }
    }
    if (reply && reply->status == COMPILE_BUSY) {
        if (reply->fingerprint_us)
            dispatch_trace(job->misses->dispatch, &job->task, outcome, job->item, NULL,
                           "has a twin that is being built");
        if (reply->resume.size) {
            buf_truncate(&job->resume, 0);
            buf_append(&job->resume, reply->resume.data, reply->resume.size);
        }
        if (dispatch_back_off(&job->task, reply))
            return false;
    }
    give_result(job, job->item, outcome, reply, arena);
    return true;
}

/* Only the configs that the batch built get a result. The others wait again, to be compiled alone,
 * so that an error is never blamed on the wrong one. */
static void finish_batch(struct job *job, const struct pool_outcome *outcome,
                         struct compile_reply *first, const struct batch_reply *batch,
                         struct arena *arena) {
    struct misses *misses = job->misses;
    size_t size = 1 + job->others.count, unbuilt = 0;
    int64_t span_us = outcome->finished_us - outcome->started_us;
    struct pool_outcome part = *outcome;
    struct item *again[BATCH_MOST_KERNELS];
    if (outcome->end == POOL_FAILED)
        runner_stop(misses->dispatch->runner, &outcome->error);
    for (size_t i = 0; i < size; i++) {
        struct item *item = i ? job->others.items[i - 1] : job->item;
        struct compile_reply *reply = !i                       ? first
                                      : i <= batch->mate_count ? &batch->mates[i - 1]
                                                               : NULL;
        if (!reply || reply->status == COMPILE_BUSY || !digest_equal(&reply->key, &item->key)) {
            again[unbuilt++] = item;
            continue;
        }
        /* Each takes an even part of the time, so that a worker's spans do not overlap. */
        part.started_us = outcome->started_us + span_us * (int64_t)i / (int64_t)size;
        part.finished_us = outcome->started_us + span_us * (int64_t)(i + 1) / (int64_t)size;
        learn(job, reply);
        give_result(job, item, &part, reply, arena);
    }
    pthread_mutex_lock(&misses->lock);
    order_put_back(&misses->waiting, again, unbuilt);
    add_jobs(misses);
    pthread_mutex_unlock(&misses->lock);
    farm_log(misses->dispatch->plan->farm, KFARM_LOG_DEBUG,
             "a batch of %zu leaves %zu to compile alone", size, unbuilt);
}

static void finish(struct task *task, const struct pool_outcome *outcome) {
    struct job *job = (struct job *)task;
    struct misses *misses = job->misses;
    struct arena arena = {0};
    struct compile_reply reply;
    bool has_reply = outcome && outcome->end == POOL_REPLIED &&
                     compile_reply_unpack(outcome->reply, &arena, &reply);
    struct batch_reply batch = {.verdict = job->others.count ? BATCH_FAILED : BATCH_UNTRIED};
    if (has_reply)
        batch = batch_reply_unpack(outcome->reply, &arena);
    pthread_mutex_lock(&misses->lock);
    if (outcome)
        take_item(job, NULL); /* one that never ran passes its end on to an item */
    else
        misses->empty_jobs--;
    batching_judge(&misses->waiting.batching, batch.verdict, 1 + job->others.count);
    pthread_mutex_unlock(&misses->lock);
    bool is_over = true;
    if (outcome && job->others.count)
        finish_batch(job, outcome, has_reply ? &reply : NULL, &batch, &arena);
    else if (outcome && job->item)
        is_over = finish_alone(job, outcome, has_reply ? &reply : NULL, &arena);
    arena_free(&arena);
    if (!is_over)
        return;
    buf_free(&job->resume);
    free(job->others.items);
    free(job);
    pthread_mutex_lock(&misses->lock);
    bool is_last = --misses->jobs == 0;
    pthread_mutex_unlock(&misses->lock);
    if (is_last)
        free_misses(misses);
}

bool nvrtc_queue(const struct dispatch *dispatch, struct item_list items, struct error *error) {
    (void)error;
    const struct sweep_plan *plan = dispatch->plan;
    struct misses *misses = mem_zeroed(1, sizeof *misses);
    misses->dispatch = dispatch;
    size_t scouts =
        order_begin(&misses->waiting, plan->spec, plan->layers, items, dispatch->workers);
    misses->twins = (struct twin_policy){.jobs = (int64_t)items.count, .scouts = (int64_t)scouts};
    batch_group_find(plan, &misses->waiting);
    pthread_mutex_init(&misses->lock, NULL);
    pthread_mutex_lock(&misses->lock);
    add_jobs(misses);
    bool has_jobs = misses->jobs > 0;
    pthread_mutex_unlock(&misses->lock);
    if (!has_jobs)
        free_misses(misses);
    return true;
}
