/* A miss as a job of the pool: its request, and what each kind of reply leads to. */
#include "base/clock.h"
#include "base/file.h"
#include "cache/store.h"
#include "farm/sweep/state.h"

enum { FIRST_RETRY_MS = 5, LAST_RETRY_MS = 100 };

struct job {
    struct pool_job pool; /* first, so that one is the other */
    kfarm_sweep *sweep;
    struct item *item;
    bool is_started, looks_for_twin, found_twin;
    int64_t busy_since_ms, fingerprint_us;
    struct buf resume;
};

/* A job is a place in the pool's queue, and gets its item only when its turn comes, by which time
 * more is known of which compiles are long. With the lock held. */
static void take_item(struct job *job) {
    if (!job->item)
        job->item = order_next(&job->sweep->waiting);
}

static void fill_request(struct job *job, struct compile_request *request) {
    kfarm_sweep *sweep = job->sweep;
    const struct settings *settings = farm_settings(sweep->farm);
    pthread_mutex_lock(&sweep->lock);
    if (!job->is_started) {
        take_item(job);
        job->looks_for_twin = job->item->may_have_twin && pace_should_look(&sweep->pace);
    }
    job->is_started = true;
    size_t jobs_left = sweep->jobs + sweep->part.jobs_to_come;
    pthread_mutex_unlock(&sweep->lock);
    /* After a worker's death, the job takes the plainest path there is. */
    bool is_plain = job->pool.pool.attempts > 1 || settings->dump_dir;
    *request = (struct compile_request){
        .program = *job->item->target->program,
        .toolchain = *sweep->toolchain,
        .arch = job->item->target->arch,
        .layers = sweep->layers,
        .dump_dir = settings->dump_dir,
        .since_us = sweep->part.since_us,
        .pch = settings->pch && !is_plain,
        /* A header costs about one and a half plain compiles, and its second use repays that. */
        .more_to_come = jobs_left > (size_t)pool_max_workers(sweep->pool) + 1,
        .twins = settings->twins && job->looks_for_twin && !is_plain,
        .rebuild = settings->always_compile || settings->dump_dir,
        .impatient =
            job->busy_since_ms && clock_now_ms() - job->busy_since_ms >= settings->lock_wait_ms,
        .load_device = settings->load_check ? settings->device : -1,
        .resume = {job->resume.data, job->resume.size}};
}

static void encode(struct pool_job *pool_job, struct pack *pack) {
    struct job *job = (struct job *)pool_job;
    struct arena arena = {0};
    struct compile_request request;
    fill_request(job, &request);
    /* It gave the item its key, so it cannot fail now. */
    if (resolve_variant(job->sweep, job->item, &arena, &request.variant, NULL))
        compile_request_pack(pack, &request);
    arena_free(&arena);
}

static void report(const struct job *job, const struct pool_outcome *outcome, const char *what) {
    kfarm_sweep *sweep = job->sweep;
    const struct settings *settings = farm_settings(sweep->farm);
    if (outcome->worker < 0 || (!settings->trace && settings->log_level < KFARM_LOG_DEBUG))
        return;
    char *config = job->item->target->is_reference
                       ? mem_strdup("reference")
                       : kfarm_spec_describe(sweep->spec, job->item->result.point);
    farm_trace(sweep->farm, "compile", config, outcome->worker, outcome->started_us,
               outcome->finished_us);
    farm_log(sweep->farm, KFARM_LOG_DEBUG, "%s for %s: %s in %.3f s", config,
             job->item->target->arch, what,
             (double)(outcome->finished_us - outcome->started_us) / 1e6);
    free(config);
}

/* Sends the job to the back of the queue. False if the sweep was cancelled. */
static bool come_back_later(struct job *job, const struct compile_reply *reply) {
    kfarm_sweep *sweep = job->sweep;
    if (reply->resume.size) {
        buf_truncate(&job->resume, 0);
        buf_append(&job->resume, reply->resume.data, reply->resume.size);
    }
    if (!job->busy_since_ms)
        job->busy_since_ms = clock_now_ms();
    int64_t delay_ms = job->pool.delay_ms ? job->pool.delay_ms * 2 : FIRST_RETRY_MS;
    job->pool.delay_ms = delay_ms < LAST_RETRY_MS ? delay_ms : LAST_RETRY_MS;
    pthread_mutex_lock(&sweep->lock);
    bool goes_on = !sweep->is_cancelled;
    job->pool.priority = sweep->options.priority;
    if (goes_on)
        pool_submit(sweep->pool, &job->pool);
    pthread_mutex_unlock(&sweep->lock);
    return goes_on;
}

static void take_stock(struct job *job, const struct compile_reply *reply) {
    kfarm_sweep *sweep = job->sweep;
    bool has_twin = reply->resume.size || reply->origin == ORIGIN_SHARED;
    pthread_mutex_lock(&sweep->lock);
    sweep->summary.damaged += reply->damaged;
    pace_record(&sweep->pace, reply->fingerprint_us, reply->compile_us,
                has_twin && !job->found_twin);
    if (reply->status == COMPILE_OK && reply->compile_us)
        order_learn(&sweep->waiting, job->item, reply->compile_us);
    pthread_mutex_unlock(&sweep->lock);
    job->found_twin |= has_twin;
    job->fingerprint_us += reply->fingerprint_us;
    if (reply->notice)
        farm_notice(sweep->farm, reply->notice);
}

/* A header that gains a KF_ name after the sweep has read it can part a leader from its followers,
 * which would then get the binary of another shape. */
static void check_key(const struct item *leader, struct compile_reply *reply) {
    bool has_entry = reply->status == COMPILE_OK || reply->status == COMPILE_REJECTED;
    if (has_entry && leader->follower && !digest_equal(&reply->key, &leader->key))
        *reply = (struct compile_reply){
            .status = COMPILE_BROKE,
            .log = "a header changed during the run, and now uses other KF_ macros; run again"};
}

static void read_reply(const struct compile_reply *reply, struct arena *arena,
                       kfarm_result *result) {
    static const kfarm_outcome outcomes[] = {[COMPILE_OK] = KFARM_OUTCOME_OK,
                                             [COMPILE_REJECTED] = KFARM_OUTCOME_COMPILE_ERROR,
                                             [COMPILE_BUSY] = KFARM_OUTCOME_CANCELLED,
                                             [COMPILE_BROKE] = KFARM_OUTCOME_CRASHED,
                                             [COMPILE_UNLOADABLE] = KFARM_OUTCOME_LAUNCH_ERROR};
    static const kfarm_origin origins[] = {[ORIGIN_COMPILED] = KFARM_ORIGIN_COMPILED,
                                           [ORIGIN_SHARED] = KFARM_ORIGIN_SHARED,
                                           [ORIGIN_CACHED] = KFARM_ORIGIN_CACHED};
    result->outcome = outcomes[reply->status];
    result->origin = reply->status == COMPILE_BUSY ? KFARM_ORIGIN_NONE : origins[reply->origin];
    result->artifact = reply->artifact;
    result->symbol = reply->symbol;
    result->log = reply->log;
    result->binary = arena_strdup(arena, digest_hex(&reply->binary).text);
    result->compile_us = reply->compile_us;
    result->publish_us = reply->publish_us;
    result->used_pch = reply->used_pch;
    result_set_resources(result, &reply->resources);
}

/* NFS can take a file and not show it for a while. The result then points at a private copy. */
static void keep_copy(kfarm_sweep *sweep, struct bytes file, struct arena *arena,
                      kfarm_result *result) {
    struct error error;
    const char *scratch = farm_scratch(sweep->farm, &error);
    farm_notice(sweep->farm, arena_printf(arena, STORE_UNSEEN_NOTICE,
                                          sweep->layers.items[sweep->layers.count - 1]));
    if (scratch)
        result->artifact = path_join(arena, scratch, path_name(result->artifact));
    if (scratch && file_publish(result->artifact, file.data, file.size, &error))
        return;
    result->outcome = KFARM_OUTCOME_CANCELLED;
    settle_stop(sweep, &error);
}

static void read_failure(struct job *job, const struct pool_outcome *outcome, struct arena *arena,
                         kfarm_result *result) {
    result->outcome = KFARM_OUTCOME_CANCELLED;
    if (outcome->end == POOL_FAILED) {
        settle_stop(job->sweep, &outcome->error);
    } else if (outcome->end == POOL_TIMED_OUT) {
        result->outcome = KFARM_OUTCOME_TIMEOUT;
        result->log = arena_printf(arena, "the compile was stopped at its limit of %g s",
                                   (double)job->pool.timeout_ms / 1e3);
    } else if (outcome->end != POOL_CANCELLED) {
        result->outcome = KFARM_OUTCOME_CRASHED;
        result->log = outcome->end == POOL_CRASHED ? outcome->detail
                                                   : "the worker's reply was not understood";
    }
}

static void finish(struct pool_job *pool_job, const struct pool_outcome *outcome) {
    struct job *job = (struct job *)pool_job;
    kfarm_sweep *sweep = job->sweep;
    struct arena arena = {0};
    struct compile_reply reply;
    pthread_mutex_lock(&sweep->lock);
    take_item(job);
    pthread_mutex_unlock(&sweep->lock);
    kfarm_result result = {.worker = outcome->worker,
                           .started_us = outcome->started_us,
                           .finished_us = outcome->finished_us};
    if (outcome->end == POOL_REPLIED && compile_reply_unpack(outcome->reply, &arena, &reply)) {
        take_stock(job, &reply);
        if (reply.status == COMPILE_BUSY && reply.fingerprint_us)
            report(job, outcome, "has a twin that is being built");
        if (reply.status == COMPILE_BUSY && come_back_later(job, &reply)) {
            arena_free(&arena);
            return;
        }
        check_key(job->item, &reply);
        read_reply(&reply, &arena, &result);
        if (reply.file.size)
            keep_copy(sweep, reply.file, &arena, &result);
    } else {
        read_failure(job, outcome, &arena, &result);
    }
    result.fingerprint_us = job->fingerprint_us;
    report(job, outcome, kfarm_outcome_name(result.outcome));
    settle(sweep, job->item, &result);
    arena_free(&arena);
    buf_free(&job->resume);
    free(job);
    pthread_mutex_lock(&sweep->lock);
    sweep->jobs--;
    pthread_mutex_unlock(&sweep->lock);
    settle_release(sweep);
}

static bool get_pool(kfarm_sweep *sweep, struct error *error) {
    if (sweep->pool)
        return true;
    struct pool *pool = farm_pool_acquire(sweep->farm, error);
    if (!pool)
        return false;
    farm_pool_release(sweep->farm);
    sweep->workers_before = pool_workers_started(pool);
    pthread_mutex_lock(&sweep->lock);
    sweep->pool = pool;
    pthread_mutex_unlock(&sweep->lock);
    return true;
}

bool job_queue_all(kfarm_sweep *sweep, struct item_list leaders, struct error *error) {
    if (!get_pool(sweep, error))
        return false;
    struct order order;
    size_t scouts = order_begin(&order, sweep->spec, leaders, pool_max_workers(sweep->pool));
    pthread_mutex_lock(&sweep->lock);
    order_free(&sweep->waiting);
    sweep->waiting = order;
    sweep->pace.jobs += (int64_t)leaders.count;
    sweep->pace.scouts += (int64_t)scouts;
    for (size_t i = 0; i < leaders.count && !sweep->is_cancelled; i++) {
        struct job *job = mem_zeroed(1, sizeof *job);
        *job = (struct job){.pool = {.type = COMPILE_REQUEST,
                                     .encode = encode,
                                     .finish = finish,
                                     .group = sweep,
                                     .priority = sweep->options.priority,
                                     .timeout_ms = farm_settings(sweep->farm)->timeout_ms},
                            .sweep = sweep};
        memcpy(&job->pool.affinity, sweep->targets[0].lookup.family.bytes, sizeof(uint64_t));
        sweep->jobs++;
        sweep->holds++;
        pool_submit(sweep->pool, &job->pool);
    }
    pthread_mutex_unlock(&sweep->lock);
    return true;
}
