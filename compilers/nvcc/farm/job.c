#include "compilers/nvcc/farm/job.h"

#include <stdatomic.h>
#include <sys/param.h>

#include "compilers/cxx/key.h"
#include "compilers/nvcc/key.h"
#include "compilers/nvcc/reach.h"
#include "farm/core/farm.h"
#include "farm/pool/budget.h"
#include "farm/pool/capacity.h"

#define MIB (INT64_C(1) << 20)

enum {
    ATTEMPTS = 3,          /* the pool's */
    LOCK_WAIT_FACTOR = 10, /* one of these compiles can well outlast the setting */
};

/* One source of one target. */
struct unit {
    struct digest family;
    struct scan scan;
    int64_t peak_bytes; /* the most that one of its compiles has taken */
    struct module_job *jobs;
};

struct waiter {
    struct module_job *link;
    struct waiter *next;
};

/* What the jobs of one call of module_queue share. It goes with the last of them. */
struct module_jobs {
    const struct dispatch *dispatch;
    struct arena arena;  /* the jobs, units and waiters */
    atomic_size_t users; /* the jobs that the pool has, and the thread that queues the first */
};

/* Once any is queued, only the dispatcher's thread changes them. */
struct module_job {
    struct task task; /* first, so that one is the other */
    struct module_jobs *all;
    struct item *item; /* for an object, the first that needs it */
    int64_t compile_us;

    int64_t source; /* -1 for a link */
    struct unit *unit;
    struct module_job *next_of_unit;
    struct waiter *waiters;
    struct digest key; /* with the params that the plan expects to reach the source */
    bool follows_failure;
    struct digest options; /* of the config's own flags, which a batch must have in common */
    bool is_in_batch;
    size_t cores; /* if not 0, it may take two of these many */

    /* Of a batch: the objects that it compiles. They are queued only if it fails. */
    struct module_job *members[MODULE_BATCH_MOST];
    size_t member_count;

    size_t lacking; /* objects that a link waits for */
    bool has_result;
};

/* The jobs of all sweeps that the pools have, and that may take two cores. */
static atomic_size_t halved_jobs;

/* Other sweeps may have come since the job was planned. A worker may have died of two halves. */
static bool has_spare_core(const struct module_job *job) {
    return job->cores && 2 * halved_jobs <= job->cores && job->task.job.pool.attempts == 1;
}

static void encode(struct task *task, struct pack *pack) {
    struct module_job *job = (struct module_job *)task;
    struct module_step step = {.source = job->source,
                               .seeks_twin = farm_settings(job->all->dispatch->plan->farm)->twins,
                               .has_spare_core = has_spare_core(job),
                               .is_last_attempt = task->job.pool.attempts >= ATTEMPTS};
    struct arena arena = {0};
    struct compile_request request;
    for (size_t i = 0; i < job->member_count; i++)
        if (dispatch_request(job->all->dispatch, task, job->members[i]->item, &arena, &request))
            step.batch[step.batch_count++] = request.variant.macros;
    if (dispatch_request(job->all->dispatch, task, job->item, &arena, &request))
        module_request_pack(pack, &request, &step);
    arena_free(&arena);
}

static void finish(struct task *task, const struct pool_outcome *outcome);

/* Links go first: they are short, and each one gives a result. */
static struct module_job *new_job(struct module_jobs *all, struct item *item, int64_t source,
                                  int64_t memory_bytes) {
    static const struct task_type MODULE = {.encode = encode, .finish = finish};
    struct module_job job = {.task = {.job = {.type = MODULE_REQUEST, .memory_bytes = memory_bytes},
                                      .type = &MODULE,
                                      .goes_first = source < 0,
                                      .backoff.patience = LOCK_WAIT_FACTOR},
                             .all = all,
                             .item = item,
                             .source = source};
    return arena_copy(&all->arena, &job, sizeof job);
}

static void join_unit(struct module_job *object, struct unit *unit) {
    object->unit = unit;
    object->next_of_unit = unit->jobs;
    unit->jobs = object;
}

static void release(struct module_jobs *all) {
    if (--all->users)
        return;
    arena_free(&all->arena);
    free(all);
}

/* The caller is one of the users. */
static void submit(struct module_job *job) {
    struct module_jobs *all = job->all;
    all->users++;
    halved_jobs += job->cores > 0;
    if (!runner_submit(all->dispatch->runner, &job->task)) {
        halved_jobs -= job->cores > 0;
        all->users--;
    }
}

/* Adds up the job's time, and tells its unit's other jobs how much memory they will need. */
static void learn(struct module_job *job, const struct compile_reply *reply) {
    dispatch_count(job->all->dispatch, reply);
    job->compile_us += reply->compile_us;
    /* A compile that failed may have stopped before it needed much. */
    struct unit *unit = job->unit;
    if (!unit || reply->status != COMPILE_OK || reply->peak_bytes <= unit->peak_bytes)
        return;
    unit->peak_bytes = reply->peak_bytes;
    for (struct module_job *other = unit->jobs; other; other = other->next_of_unit)
        other->task.job.memory_bytes = unit->peak_bytes + unit->peak_bytes / 4;
}

static void conclude(struct module_job *link, kfarm_result result) {
    result.compile_us = link->compile_us;
    if (!link->has_result)
        sweep_results_set(link->all->dispatch->results, link->item, result);
    link->has_result = true;
}

/* Queues the object's source again, with the config of the first of these waiters. */
static void branch(const struct module_job *object, struct waiter *waiters, bool follows_failure) {
    struct module_job *job =
        new_job(object->all, waiters->link->item, object->source, object->task.job.memory_bytes);
    job->key = object->key;
    job->waiters = waiters;
    job->follows_failure = follows_failure;
    join_unit(job, object->unit);
    submit(job);
}

/* A compile error goes on to the link job, which stores it for the whole config. The compiler may
 * have found that more params reach the source than the plan expected. Then
 * the object is not the other configs', and each gets a job with a compile's memory and time. */
static void pass_on_entry(struct module_job *object, const struct digest *key) {
    for (struct waiter *waiter = object->waiters, *next; waiter; waiter = next) {
        struct module_job *link = waiter->link;
        bool is_own = link->item == object->item;
        next = waiter->next;
        link->compile_us += is_own ? object->compile_us : 0;
        if (!is_own && !link->has_result && !digest_equal(key, &object->key)) {
            waiter->next = NULL;
            branch(object, waiter, false);
        } else if (!--link->lacking) {
            submit(link);
        }
    }
}

/* For the same reason a failure may be this config's alone, so another one is tried. */
static void pass_on_failure(struct module_job *object, const kfarm_result *result) {
    bool blames_all = object->follows_failure || (result->outcome != KFARM_OUTCOME_TIMEOUT &&
                                                  result->outcome != KFARM_OUTCOME_CRASHED);
    struct waiter *spared = NULL;
    for (struct waiter *waiter = object->waiters, *next; waiter; waiter = next) {
        struct module_job *link = waiter->link;
        bool is_own = link->item == object->item;
        next = waiter->next;
        link->compile_us += is_own ? object->compile_us : 0;
        if (is_own || blames_all) {
            conclude(link, *result);
        } else if (!link->has_result) {
            waiter->next = spared;
            spared = waiter;
        }
    }
    if (spared)
        branch(object, spared, true);
}

/* However a batch fails, it tells nothing about any one member. */
static void pass_on_batch(const struct module_job *batch, bool is_built) {
    for (size_t i = 0; i < batch->member_count; i++) {
        struct module_job *member = batch->members[i];
        member->compile_us = batch->compile_us / (int64_t)batch->member_count;
        if (is_built)
            pass_on_entry(member, &member->key);
        else
            submit(member);
    }
}

static void finish(struct task *task, const struct pool_outcome *outcome) {
    struct module_job *job = (struct module_job *)task;
    const struct dispatch *dispatch = job->all->dispatch;
    struct arena arena = {0};
    struct compile_reply reply = {0};
    bool has_reply =
        outcome->end == POOL_REPLIED && compile_reply_unpack(outcome->reply, &arena, &reply);
    if (has_reply)
        learn(job, &reply);
    if (has_reply && reply.status == COMPILE_BUSY) {
        arena_free(&arena);
        if (!dispatch_back_off(task, &reply)) {
            halved_jobs -= job->cores > 0;
            release(job->all);
        }
        return;
    }
    halved_jobs -= job->cores > 0;
    kfarm_result result =
        dispatch_result(dispatch, task, outcome, has_reply ? &reply : NULL, &arena);
    const struct module *module = module_of(job->item->target->program);
    const char *whole = module->source_count ? "link" : NULL;
    const char *step = job->source < 0 ? whole : module->sources[job->source].name;
    if (job->member_count)
        step = arena_printf(&arena, "%s, a batch of %zu from", step, job->member_count);
    dispatch_trace(dispatch, task, outcome, job->item, step, kfarm_outcome_name(result.outcome));
    if (job->source < 0)
        conclude(job, result);
    else if (job->member_count)
        pass_on_batch(job, result.outcome == KFARM_OUTCOME_OK);
    else if (result.outcome == KFARM_OUTCOME_OK || result.outcome == KFARM_OUTCOME_COMPILE_ERROR)
        pass_on_entry(job, &reply.key);
    else
        pass_on_failure(job, &result);
    arena_free(&arena);
    release(job->all);
}

/* Until one compile of the source has been measured. Template libraries take gigabytes. */
static int64_t guess_bytes(const struct module_source *source, const struct scan *scan) {
    static const char *const HEAVY[] = {"cutlass/", "cute/", "cub/", "thrust/", "torch/"};
    bool is_heavy = false;
    for (size_t i = 0; i < scan->headers.entries.count; i++)
        for (size_t h = 0; h < COUNT_OF(HEAVY); h++)
            is_heavy |= text_starts_with(scan->headers.entries.items[i].key, HEAVY[h]);
    if (source->language == LANGUAGE_CUDA)
        return is_heavy ? 4096 * MIB : 768 * MIB;
    return is_heavy ? 1536 * MIB : 384 * MIB;
}

struct planner {
    struct module_jobs *all;
    const struct sweep_plan *plan;
    struct unit *units[2]; /* of the kernel's sources, and the reference's */
    size_t unit_counts[2];
    struct map objects; /* by key and folders, to a job; in the order they are to run */
};

static struct unit *get_units(struct planner *planner, const struct target *target) {
    struct unit **units = &planner->units[target->is_reference];
    const struct module *module = module_of(target->program);
    if (*units)
        return *units;
    planner->unit_counts[target->is_reference] = module->source_count;
    *units = arena_alloc(&planner->all->arena, module->source_count, sizeof **units);
    for (size_t i = 0; i < module->source_count; i++) {
        (*units)[i].family =
            module_object_family(target->program, &module->sources[i], target->arch);
        reach_scan(&(*units)[i].scan, planner->plan->snapshot, target->program,
                   &module->sources[i]);
    }
    return *units;
}

static void plan_object(struct planner *planner, struct module_job *link, size_t source,
                        const struct variant *variant, struct arena *arena) {
    struct kwargs macros = variant->macros;
    const struct program *program = link->item->target->program;
    struct unit *unit = &get_units(planner, link->item->target)[source];
    if (!farm_settings(planner->plan->farm)->plain)
        macros = reach_set_traps(&unit->scan, macros, arena);
    struct digest key =
        module_object_key(&unit->family, &module_of(program)->sources[source], variant, macros);
    struct map_entry *entry = map_put(&planner->objects, &key, sizeof key);
    struct module_job *object = entry->value;
    if (!object) {
        object = new_job(planner->all, link->item, (int64_t)source,
                         guess_bytes(&module_of(program)->sources[source], &unit->scan));
        object->key = key;
        object->options = module_object_key(&unit->family, &module_of(program)->sources[source],
                                            variant, (struct kwargs){0});
        join_unit(object, unit);
        entry->value = object;
    }
    object->waiters = arena_copy(&planner->all->arena, &(struct waiter){link, object->waiters},
                                 sizeof(struct waiter));
    link->lacking++;
}

/* CUDA sources take longest, so they start first. */
static bool plan_library(struct planner *planner, struct item *item, struct error *error) {
    const struct module *module = module_of(item->target->program);
    struct module_job *link = new_job(planner->all, item, -1, 256 * MIB);
    if (!module->source_count) { /* a kernel, which one job builds from start to end */
        link->task.goes_first = false;
        link->task.job.memory_bytes =
            guess_bytes(&(struct module_source){.language = LANGUAGE_CUDA}, item->target->scan);
        map_put(&planner->objects, &item, sizeof item)->value = link;
        return true;
    }
    struct arena arena = {0};
    struct variant variant;
    bool ok = sweep_plan_variant(planner->plan, item, &arena, &variant, error);
    for (enum language language = LANGUAGE_CUDA; ok && language <= LANGUAGE_C; language++)
        for (size_t i = 0; i < module->source_count; i++)
            if (module->sources[i].language == language)
                plan_object(planner, link, i, &variant, &arena);
    arena_free(&arena);
    return ok;
}

static bool may_batch(const struct module_job *job) {
    const struct program *program = job->item->target->program;
    return job->unit && module_of(program)->sources[job->source].is_batched &&
           !module_of(program)->device_link && !module_has_debug_info(program);
}

static int64_t batch_bytes(int64_t single_bytes, size_t count) {
    return single_bytes + single_bytes / 6 * (int64_t)(count - 1);
}

struct job_list {
    struct module_job **items;
    size_t count, capacity;
};

/* Takes the job at `first`, and up to `size` - 1 later ones that can join it. */
static struct module_job *form_batch(struct job_list objects, size_t first, size_t size) {
    struct module_job *leader = objects.items[first];
    struct module_job *batch = new_job(leader->all, leader->item, leader->source, 0);
    for (size_t i = first; i < objects.count && batch->member_count < size; i++) {
        struct module_job *job = objects.items[i];
        if (!job->is_in_batch && digest_equal(&job->options, &leader->options)) {
            job->is_in_batch = true;
            batch->members[batch->member_count++] = job;
        }
    }
    batch->task.job.memory_bytes = batch_bytes(leader->task.job.memory_bytes, batch->member_count);
    return batch;
}

/* A batch saves CPU time, but takes longer than one compile. So the objects are spread evenly over
 * the fewest rounds of the workers that memory allows, and none is batched while a worker idles. */
static void plan_batches(struct job_list objects, size_t workers, int64_t budget_bytes,
                         struct job_list *jobs) {
    int64_t each_bytes = objects.items[0]->task.job.memory_bytes;
    size_t most = MODULE_BATCH_MOST, left = objects.count;
    while (budget_bytes && most > 1 && batch_bytes(each_bytes, most) > budget_bytes)
        most--;
    int64_t job_bytes = batch_bytes(each_bytes, MIN(most, howmany(left, workers)));
    if (budget_bytes)
        workers = MIN(workers, (size_t)MAX(1, budget_bytes / job_bytes));
    size_t batches = MIN(left, howmany(left, workers * most) * workers);
    for (size_t i = 0; i < objects.count; i++) {
        if (objects.items[i]->is_in_batch)
            continue;
        struct module_job *batch = form_batch(objects, i, MIN(most, howmany(left, batches)));
        ARRAY_PUSH(*jobs, batch->member_count > 1 ? batch : objects.items[i]);
        left -= batch->member_count;
        batches -= batches > 1;
    }
}

/* Where each object can have two cores, and memory for both halves, it gets them. */
static void plan_heavy(struct job_list objects, size_t workers, struct job_list *jobs) {
    int *cpu_ids = mem_zeroed(CAPACITY_MAX_CPUS, sizeof *cpu_ids);
    struct capacity capacity = capacity_read("", capacity_cpu_ids(cpu_ids));
    free(cpu_ids);
    int64_t budget_bytes = budget_of_available(capacity.memory_bytes);
    int64_t both_bytes = objects.items[0]->task.job.memory_bytes / 2 * 3;
    size_t cores = MIN(workers, (size_t)capacity.cpus);
    if (2 * objects.count > cores ||
        (budget_bytes && both_bytes * (int64_t)objects.count > budget_bytes)) {
        plan_batches(objects, workers, budget_bytes, jobs);
        return;
    }
    for (size_t i = 0; i < objects.count; i++) {
        objects.items[i]->cores = cores;
        objects.items[i]->task.job.memory_bytes = both_bytes;
        ARRAY_PUSH(*jobs, objects.items[i]);
    }
}

/* All is planned before any job is queued, since the dispatcher's thread may then change them. */
static void submit_objects(struct planner *planner) {
    const struct settings *settings = farm_settings(planner->plan->farm);
    bool takes_shortcuts = !settings->plain && !settings->always_compile;
    struct job_list batched = {0}, others = {0}, first = {0};
    for (size_t i = 0; i < planner->objects.entries.count; i++) {
        struct module_job *job = planner->objects.entries.items[i].value;
        if (takes_shortcuts && may_batch(job))
            ARRAY_PUSH(batched, job);
        else
            ARRAY_PUSH(others, job);
    }
    if (batched.count)
        plan_heavy(batched, (size_t)planner->all->dispatch->workers, &first);
    for (size_t i = 0; i < first.count; i++)
        submit(first.items[i]);
    for (size_t i = 0; i < others.count; i++)
        submit(others.items[i]);
    free(batched.items);
    free(others.items);
    free(first.items);
}

bool module_queue(const struct dispatch *dispatch, struct item_list misses, struct error *error) {
    struct module_jobs *all = mem_zeroed(1, sizeof *all);
    *all = (struct module_jobs){.dispatch = dispatch, .users = 1};
    struct planner planner = {.all = all, .plan = dispatch->plan};
    bool ok = true;
    for (size_t i = 0; i < misses.count && ok; i++)
        ok = plan_library(&planner, misses.items[i], error);
    for (size_t p = 0; p < COUNT_OF(planner.units); p++)
        for (size_t i = 0; i < planner.unit_counts[p]; i++)
            scan_free(&planner.units[p][i].scan);
    if (ok)
        submit_objects(&planner);
    map_free(&planner.objects);
    release(all);
    return ok;
}
