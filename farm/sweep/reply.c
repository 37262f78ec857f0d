/* What the jobs of both compilers share: the pool, and the result that a job's end stands for. */
#include "base/file.h"
#include "cache/store.h"
#include "farm/sweep/state.h"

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

void result_from_reply(kfarm_sweep *sweep, const struct compile_reply *reply, struct arena *arena,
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
    if (reply->file.size)
        keep_copy(sweep, reply->file, arena, result);
}

void result_from_failure(kfarm_sweep *sweep, const struct pool_outcome *outcome, int64_t timeout_ms,
                         struct arena *arena, kfarm_result *result) {
    result->outcome = KFARM_OUTCOME_CANCELLED;
    if (outcome->end == POOL_FAILED) {
        settle_stop(sweep, &outcome->error);
    } else if (outcome->end == POOL_TIMED_OUT) {
        result->outcome = KFARM_OUTCOME_TIMEOUT;
        result->log = arena_printf(arena, "the compile was stopped at its limit of %g s",
                                   (double)timeout_ms / 1e3);
    } else if (outcome->end != POOL_CANCELLED) {
        result->outcome = KFARM_OUTCOME_CRASHED;
        result->log = outcome->end == POOL_CRASHED ? outcome->detail
                                                   : "the worker's reply was not understood";
    }
}

bool sweep_get_pool(kfarm_sweep *sweep, struct error *error) {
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
