/* A tuning's use of sweeps. */
#include <string.h>

#include "farm/sweep/sweep.h"
#include "farm/tune/tuning.h"

enum { POLL_MS = 50 };

bool build_submit(kfarm_tuning *tuning, const entry_list *list, bool cache_only,
                  kfarm_sweep **sweep) {
    size_t *points = mem_zeroed(list->count, sizeof *points);
    for (size_t i = 0; i < list->count; i++)
        points[i] = list->items[i]->built.point;
    kfarm_sweep_options options = {.size = sizeof options,
                                   .arch = tuning->arch,
                                   .points = points,
                                   .point_count = list->count,
                                   .cache_only = cache_only};
    bool ok = tuning_accept(tuning, kfarm_submit(tuning->farm, tuning->spec, &options, sweep));
    if (ok)
        ARRAY_PUSH(tuning->sweeps, *sweep);
    free(points);
    return ok;
}

bool build_wait(kfarm_tuning *tuning, kfarm_sweep *sweep) {
    kfarm_status status;
    while ((status = kfarm_sweep_wait(sweep, POLL_MS)) == KFARM_PENDING)
        if (!tuning_poll(tuning))
            return false;
    return tuning_accept(tuning, status);
}

static int compare_point(const void *key, const void *member) {
    size_t a = *(const size_t *)key, b = ((const struct entry *)member)->built.point;
    return (a > b) - (a < b);
}

static bool is_building(const kfarm_tuning *tuning, const kfarm_sweep *sweep) {
    return tuning->collected < kfarm_sweep_count(sweep);
}

bool build_collect(kfarm_tuning *tuning, kfarm_sweep *sweep, bool wait) {
    for (int64_t timeout_ms = wait ? POLL_MS : 0; is_building(tuning, sweep); timeout_ms = 0) {
        kfarm_result result = {.size = sizeof result};
        kfarm_status status = kfarm_sweep_next(sweep, timeout_ms, &result);
        if (status == KFARM_PENDING)
            break;
        if (!tuning_accept(tuning, status))
            return false;
        if (result.outcome == KFARM_OUTCOME_CANCELLED) /* the sweep as a whole has failed */
            return build_wait(tuning, sweep) &&
                   error_set(&tuning->error, ERROR_FAILED, "compiling was cancelled");
        struct entry *entry = bsearch(&result.point, tuning->entries, tuning->entry_count,
                                      sizeof *entry, compare_point);
        entry->built = result;
        entry->problem->building--;
        tuning->collected++;
        if (result.outcome == KFARM_OUTCOME_OK)
            ARRAY_PUSH(entry->problem->arrived, entry);
    }
    return tuning_poll(tuning);
}

static bool wait_for_reference(kfarm_tuning *tuning, kfarm_sweep *sweep,
                               const struct problem *problem, kfarm_result *result) {
    kfarm_status status;
    while ((status = sweep_reference(sweep, problem->index, tuning->arch, POLL_MS, result)) ==
           KFARM_PENDING)
        if (!tuning_poll(tuning))
            return false;
    if (!tuning_accept(tuning, status) ||
        (result->outcome == KFARM_OUTCOME_CANCELLED && !build_wait(tuning, sweep)))
        return false;
    return result->outcome == KFARM_OUTCOME_OK ||
           error_set(&tuning->error,
                     result->outcome == KFARM_OUTCOME_COMPILE_ERROR ? ERROR_INPUT : ERROR_FAILED,
                     "%s: the reference kernel was not built (%s)\n%s",
                     kfarm_spec_path(tuning->spec), kfarm_outcome_name(result->outcome),
                     result->log);
}

static bool needs_reference(const kfarm_tuning *tuning) {
    return !tuning->options.no_check && spec_reference_program(tuning->spec);
}

bool build_reference(kfarm_tuning *tuning, kfarm_sweep *sweep, struct problem *problem) {
    if (problem->has_reference || !needs_reference(tuning))
        return true;
    kfarm_result result = {.size = sizeof result};
    if (!wait_for_reference(tuning, sweep, problem, &result) ||
        !spec_reference_shape(tuning->spec, problem->index, result.point, &problem->reference_shape,
                              &tuning->error))
        return false;
    problem->reference =
        (struct device_kernel){.artifact = result.artifact, .symbol = result.symbol};
    digest_parse(result.binary, &problem->reference.binary);
    struct hash hash;
    hash_begin(&hash);
    hash_text(&hash, "binary", result.binary);
    hash_text(&hash, "symbol", result.symbol);
    hash_field(&hash, "shape", &problem->reference_shape, sizeof problem->reference_shape);
    problem->reference_key = hash_end(&hash);
    problem->has_reference = true;
    return true;
}

/* A source that has changed since gives another binary, which is not the one being judged. */
static void adopt(struct entry *entry, kfarm_sweep *sweep, size_t index) {
    kfarm_result result = {.size = sizeof result};
    if (kfarm_sweep_result(sweep, index, 0, &result) == KFARM_OK &&
        result.outcome == KFARM_OUTCOME_OK && strcmp(result.binary, entry->built.binary) == 0)
        entry->built.artifact = result.artifact;
}

/* Where one file has gone, others have too, and they are best compiled together. */
bool build_again(kfarm_tuning *tuning, struct problem *problem) {
    entry_list list = {0};
    for (size_t i = 0; i < problem->entry_count; i++)
        if (problem->entries[i].built.outcome == KFARM_OUTCOME_OK)
            ARRAY_PUSH(list, &problem->entries[i]);
    kfarm_sweep *sweep;
    bool ok = build_submit(tuning, &list, false, &sweep) && build_wait(tuning, sweep);
    for (size_t i = 0; ok && i < list.count; i++)
        adopt(list.items[i], sweep, i);
    free(list.items);
    if (!ok || !problem->has_reference)
        return ok;
    kfarm_result result = {.size = sizeof result};
    if (!wait_for_reference(tuning, sweep, problem, &result))
        return false;
    problem->reference.artifact = result.artifact;
    return true;
}
