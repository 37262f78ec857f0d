/* The state of a tuning, and the steps that work on it:
 *
 *   plan -> build -> screen (while building) -> finals (once building has stopped)
 *
 * Every step runs on the caller's thread. One that returns false has set the tuning's `error`. */
#ifndef FARM_TUNE_TUNING_H
#define FARM_TUNE_TUNING_H

#include <stdatomic.h>

#include "cache/records.h"
#include "farm/spec/spec.h"
#include "farm/tune/gpu.h"
#include "farm/tune/race.h"

/* One distinct launch of one binary. Twins share it. */
struct trial {
    struct runner runner; /* first, so that a runner is its trial */
    struct digest key;    /* of all that decides its verdict and its time */
    struct entry *entry;  /* the first of its twins */
    kfarm_outcome outcome;
    const char *message;
    bool checked, throttled, sanitized;
    bool stored;  /* its verdict came from the store */
    bool unsaved; /* the store has yet to see its verdict or its samples */
    double rough_us;
    int64_t sm_mhz, memory_mhz;
    int64_t started_us, finished_us;
};

/* One point. */
struct entry {
    kfarm_result built; /* with the tuning's own outcome, where it pruned or cancelled it */
    struct problem *problem;
    bool passed_over; /* pruned by the user's choice, as against the GPU's limits */
    const char *message;
    struct trial *trial;
    size_t rank;
};

struct problem {
    size_t index;
    struct entry *entries;
    size_t entry_count;
    bool elsewhere;                /* other shards have all of its configs that are worth running */
    ARRAY(struct entry *) arrived; /* built, and waiting to be screened from `screened` on */
    size_t screened, building;
    struct map trials; /* by key */

    bool has_reference; /* the next three are worked out */
    struct device_kernel reference;
    struct launch_shape reference_shape;
    struct digest reference_key;

    struct digest group;
    struct records *records; /* null until first needed */

    size_t refusals; /* configs whose arguments the worker refused */
    bool has_launched, settled;
    struct entry *winner;
    size_t tied; /* entries that tie with the winner, itself included */
    const char *why_none;
};

struct kfarm_tuning {
    kfarm_farm *farm;
    kfarm_spec *spec;
    kfarm_tuning_options options; /* with the defaults filled in */
    struct arena arena;
    struct error error;
    atomic_bool cancelled;
    int64_t polled_us;

    struct entry *entries;
    size_t entry_count;
    struct problem *problems;
    size_t problem_count;

    struct device_info device;
    const char *arch;
    struct gpu gpu;
    struct digest prepared; /* the arguments that the worker has tensors for, or zero */
    bool prepared_reference;
    double tick_us;

    ARRAY(kfarm_sweep *) sweeps; /* kept, since results borrow their strings */
    size_t collected;            /* results of the batch that is being screened */
    struct map groups;           /* to struct records */
    struct map file_digests;     /* by path */
    kfarm_tuning_summary counts; /* those that cannot be read off the entries */
};

typedef ARRAY(struct entry *) entry_list;

/* tuning.c */
/* Reports progress when that is due. False once the tuning is cancelled. */
bool tuning_poll(kfarm_tuning *tuning);
/* Turns the status of a call of the public API into the tuning's error. */
bool tuning_accept(kfarm_tuning *tuning, kfarm_status status);
/* Chooses the architecture to build for the device. */
bool tuning_choose_arch(kfarm_tuning *tuning);
/* Lives as long as the tuning. */
const char *tuning_describe(kfarm_tuning *tuning, const struct entry *entry);

/* plan.c */
void plan_entries(kfarm_tuning *tuning, bool sharded);
/* Prunes by the device's limits, the `keep` callback, and cost. */
bool plan_prune(kfarm_tuning *tuning);
/* Prunes a built entry whose static shared memory takes it past the limit. */
void plan_prune_built(kfarm_tuning *tuning, struct entry *entry, const struct launch *launch);
/* Adds the problem's entries that have no outcome yet. */
void plan_candidates(const struct problem *problem, entry_list *list);

/* build.c */
bool build_submit(kfarm_tuning *tuning, const entry_list *list, bool cache_only,
                  kfarm_sweep **sweep);
bool build_wait(kfarm_tuning *tuning, kfarm_sweep *sweep);
/* Moves finished results to their problems' `arrived`, waiting briefly if told to. */
bool build_collect(kfarm_tuning *tuning, kfarm_sweep *sweep, bool wait);
/* Waits for the problem's reference kernel, if it needs one. */
bool build_reference(kfarm_tuning *tuning, kfarm_sweep *sweep, struct problem *problem);
/* Builds again what has left the cache since it was built. */
bool build_again(kfarm_tuning *tuning, struct problem *problem);

/* measure.c. What goes wrong with a trial becomes its outcome. */
/* Has the worker make its context and the entry's tensors. */
bool measure_prepare(kfarm_tuning *tuning, const struct entry *entry, bool with_reference);
bool measure_check(kfarm_tuning *tuning, struct trial *trial);
/* As a race's heat. */
bool measure_heat(kfarm_tuning *tuning, struct trial **trials, size_t count, size_t samples);
bool measure_candidate(kfarm_tuning *tuning, const struct entry *entry, struct arena *arena,
                       struct candidate *candidate);
void measure_fail(struct trial *trial, kfarm_outcome outcome, const char *message);

/* hooks.c: the host's callbacks. */
void hooks_call(kfarm_tuning *tuning, void (*hook)(void *, const kfarm_trial *),
                struct trial *const *trials, size_t count);
bool hooks_time(kfarm_tuning *tuning, struct trial **trials, size_t count, size_t samples);

/* screen.c. Builds, checks and screens a batch of entries, in the order of their points. A search
 * may call it again and again; with `last`, a problem's finals can start as soon as it is ready. */
bool screen_batch(kfarm_tuning *tuning, const entry_list *list, bool last);
/* Works out a built entry's trial key, and prunes it if it turns out not to fit the GPU. */
bool screen_identify(kfarm_tuning *tuning, struct entry *entry, struct digest *key);
/* Gives the entry its trial. True if it is the first of its twins to come. */
bool screen_join(kfarm_tuning *tuning, struct entry *entry, const struct digest *key);

/* finals.c */
bool finals_run(kfarm_tuning *tuning, struct problem *problem);

/* sanitize.c */
bool sanitize_trial(kfarm_tuning *tuning, struct trial *trial);

/* recall.c */
/* Takes this machine's GPU, or one from the store, or none; then prunes for it. */
bool recall_choose_device(kfarm_tuning *tuning);
/* Settles each problem that has a winner in the store. */
bool recall_winners(kfarm_tuning *tuning);

/* results.c */
kfarm_outcome entry_outcome(const struct entry *entry);
struct launch_shape entry_shape(const kfarm_tuning *tuning, const struct entry *entry);
kfarm_tuning_summary results_tally(const kfarm_tuning *tuning);

#endif
