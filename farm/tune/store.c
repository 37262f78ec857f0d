#include "farm/tune/store.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "cache/artifact.h"
#include "farm/tune/libraries.h"
#include "farm/tune/rival_inputs.h"

/* Raise it when checking or timing changes so that old results would mislead. */
enum { METHOD_VERSION = 1 };

/* The records of one stored_group, and the rankings among them. */
struct record_group {
    struct digest name;
    struct records records;
    struct stored_ranking_index rankings;
    bool is_indexed;
};

struct timing_store {
    struct tune_context *context;
    struct library_cache *libraries;
    struct map groups; /* by name; each lives in the context's arena */
    struct record_group **group_of_problem;
    struct record_group *group_of_kernel;
    struct digest code; /* zero until it is needed */
    struct rival_inputs rival_inputs;
};

struct timing_store *store_create(struct tune_context *context) {
    struct timing_store *store = mem_zeroed(1, sizeof *store);
    store->context = context;
    store->libraries = libraries_create(context);
    store->group_of_problem =
        mem_zeroed(kfarm_spec_problem_count(context->spec), sizeof *store->group_of_problem);
    return store;
}

void store_free(struct timing_store *store) {
    for (size_t i = 0; i < store->groups.entries.count; i++) {
        struct record_group *group = store->groups.entries.items[i].value;
        records_free(&group->records);
        stored_ranking_index_free(&group->rankings);
    }
    map_free(&store->groups);
    free(store->group_of_problem);
    libraries_free(store->libraries);
    rival_inputs_free(&store->rival_inputs);
    free(store);
}

/* A host's timer with no name could be any, so its times mean nothing to another run. */
static bool keeps_results(const struct timing_store *store) {
    return !store->context->options.timer || store->context->options.timer_name;
}

static struct record_group *group_of(struct timing_store *store, const struct problem *problem) {
    struct tune_context *context = store->context;
    struct record_group **known =
        problem ? &store->group_of_problem[problem->index] : &store->group_of_kernel;
    if (*known)
        return *known;
    struct digest name =
        problem ? stored_group(context->spec, problem->index) : stored_kernel_group(context->spec);
    struct map_entry *slot = map_put(&store->groups, &name, sizeof name);
    if (slot->value)
        return *known = slot->value;
    struct record_group *group = slot->value = arena_alloc(&context->arena, 1, sizeof *group);
    group->name = name;
    if (keeps_results(store)) {
        const char *cache = farm_cache_dir(context->farm, NULL);
        records_load(&group->records, farm_settings(context->farm)->prebuilt, &name);
        records_load(&group->records, (struct strings){&cache, cache != NULL}, &name);
    }
    return *known = group;
}

const struct records *store_records(struct timing_store *store, const struct problem *problem) {
    return &group_of(store, problem)->records;
}

bool store_append(struct timing_store *store, const struct problem *problem,
                  const struct digest *key, const struct buf *payload) {
    if (!keeps_results(store))
        return true;
    struct record_group *group = group_of(store, problem);
    struct error error = {0};
    const char *cache = farm_cache_dir(store->context->farm, &error);
    if (cache && records_append(&group->records, cache, &group->name, key,
                                (struct bytes){payload->data, payload->size}, &error))
        return true;
    if (error.code == ENOSPC || error.code == EDQUOT) {
        store->context->error = error;
        return false;
    }
    char *notice = cache ? mem_printf("timings are not stored, as %s cannot be written: %s", cache,
                                      strerror(error.code))
                         : mem_printf("timings are not stored: %s", error.message);
    farm_notice(store->context->farm, notice);
    free(notice);
    return true;
}

void store_hash_method(const struct timing_store *store, struct hash *hash, bool device) {
    const kfarm_tuning_options *options = &store->context->options;
    hash_int(hash, "version", METHOD_VERSION);
    hash_int(hash, "mode", options->mode);
    hash_int(hash, "check", !options->no_check);
    hash_int(hash, "lock", options->lock_clocks);
    if (options->timer_name)
        hash_text(hash, "timer", options->timer_name);
    if (device) {
        hash_text(hash, "gpu", store->context->device.name);
        hash_int(hash, "multiprocessors",
                 store->context->device.sm_count); /* a partition has fewer */
        hash_text(hash, "driver", store->context->device.driver);
        if (*store->context->device.variables)
            hash_text(hash, "variables", store->context->device.variables);
    }
}

/* A key holds the contents of a file or of a host's tensor, and not its place. `name` is room for
 * them. */
static void name_by_contents(struct fill *fill, struct digest_hex *name) {
    fill->data = NULL;
    if (fill->kind != FILL_FILE)
        return;
    *name = digest_hex(&fill->contents);
    fill->path = name->text;
    fill->contents = (struct digest){0};
}

/* A trial's key, made of everything but the libraries that a module loads. */
static struct digest plain_key(const struct timing_store *store, const struct tune_config *config,
                               const struct launch *launch) {
    struct buf bytes = {0};
    struct pack pack = {.out = &bytes};
    pack_array(&pack, NULL);
    launch_shape_pack(&pack, NULL, &launch->shape);
    for (size_t i = 0; i < launch->arg_count; i++) {
        struct launch_arg arg = launch->args[i];
        struct digest_hex names[2];
        name_by_contents(&arg.fill, &names[0]);
        name_by_contents(&arg.expected, &names[1]);
        launch_arg_pack(&pack, NULL, &arg);
    }
    steps_pack(&pack, NULL, launch);
    pack_end(&pack);
    struct hash hash;
    hash_begin(&hash);
    store_hash_method(store, &hash, true);
    hash_text(&hash, "binary", config->built.binary);
    hash_text(&hash, "symbol", config->built.symbol);
    hash_field(&hash, "launch", bytes.data, bytes.size);
    hash_digest(&hash, "reference", &config->problem->reference_key);
    buf_free(&bytes);
    return hash_end(&hash);
}

/* The trial of a module that loads libraries has a key for each set of them. The record under its
 * plain key then names the latest, for a machine that cannot tell which applies; or else it is a
 * trial that says nothing of libraries, and is taken as it is. */
static bool add_libraries(struct timing_store *store, const struct tune_config *config,
                          struct digest *key) {
    struct libraries own = libraries_of(store->libraries, config->built.artifact);
    struct libraries reference =
        libraries_of(store->libraries, config->problem->reference.artifact);
    if (own.clash || reference.clash)
        return error_set(
            &store->context->error, ERROR_INPUT,
            "%s: the module and its reference need different builds of %s, and a process can load "
            "only one; give one of them another soname, or link it statically",
            kfarm_spec_path(store->context->spec), own.clash ? own.clash : reference.clash);
    if (!own.any && !reference.any)
        return true;
    struct hash hash;
    hash_begin(&hash);
    hash_digest(&hash, "trial", key);
    hash_digest(&hash, "libraries", &own.digest);
    hash_digest(&hash, "reference's libraries", &reference.digest);
    struct digest whole = hash_end(&hash), latest;
    const struct records *records = store_records(store, config->problem);
    const struct record *plain = records_find(records, key);
    if (!plain || store->context->options.force || records_find(records, &whole))
        *key = whole;
    else if (stored_read_digest(plain, "latest", &latest))
        *key = own.unknown || reference.unknown ? latest : whole;
    return true;
}

bool store_trial_key(struct timing_store *store, const struct tune_config *config,
                     const struct launch *launch, struct digest *key) {
    *key = plain_key(store, config, launch);
    return add_libraries(store, config, key);
}

bool store_libraries_hold(struct timing_store *store, const struct problem *problem,
                          const uint8_t *trial_id, const char *artifact) {
    struct libraries now = libraries_of(store->libraries, artifact);
    const struct records *records = store_records(store, problem);
    const struct record *record = records_find_prefix(records, trial_id);
    struct digest then;
    if (!now.any || now.unknown || !record)
        return true;
    return stored_read_digest(record, "libraries", &then)
               ? digest_equal(&then, &now.digest)
               : !stored_read_digest(record, "latest", &then);
}

static bool has_same_libcuda(const struct timing_store *store, const msgpack_object *map) {
    struct arena arena = {0};
    struct device_info then = {.cuda_version = unpack_int(map, "cuda_version", 0),
                               .libcuda = unpack_text(map, "libcuda", &arena, "")};
    bool same = device_same_libcuda(&then, &store->context->device);
    arena_free(&arena);
    return same;
}

static bool read_trial(struct timing_store *store, const msgpack_object *map, struct trial *trial) {
    kfarm_outcome outcome = stored_read_outcome(store->context->spec, map);
    if (outcome == KFARM_OUTCOME_TIMEOUT &&
        unpack_float(map, "hang_ms", 0) < store->context->options.hang_ms)
        return false; /* a longer limit tries it again */
    if (!has_same_libcuda(store, map))
        return false;
    msgpack_object_array samples = unpack_array(map, "samples_us");
    if (outcome == KFARM_OUTCOME_PENDING || (outcome == KFARM_OUTCOME_OK && samples.size == 0))
        return false;
    for (size_t i = 0; i < samples.size; i++)
        ARRAY_PUSH(trial->contestant.samples_us, unpack_float(&samples.ptr[i], NULL, 0));
    trial->outcome = outcome;
    trial->contestant.standing = outcome == KFARM_OUTCOME_OK ? STANDING_CONTENDER : STANDING_FAILED;
    trial->message = unpack_text(map, "message", &store->context->arena, NULL);
    trial->checked = unpack_bool(map, "checked", false);
    trial->throttled = unpack_bool(map, "throttled", false);
    trial->sanitized = unpack_bool(map, "sanitized", false);
    trial->sm_mhz = unpack_int(map, "sm_mhz", 0);
    trial->memory_mhz = unpack_int(map, "memory_mhz", 0);
    trial->stored = true;
    return true;
}

bool store_load_trial(struct timing_store *store, struct trial *trial) {
    const struct records *records = store_records(store, trial->config->problem);
    const struct record *record = records_find(records, &trial->key);
    struct document document = {0};
    bool found = record && document_parse(&document, record->payload.data, record->payload.size) &&
                 read_trial(store, &document.root, trial);
    document_free(&document);
    return found;
}

static void write_trial(struct timing_store *store, const struct trial *trial, struct buf *out) {
    struct libraries libraries = libraries_of(store->libraries, trial->config->built.artifact);
    struct pack pack = {.out = out};
    pack_map(&pack, NULL);
    pack_text(&pack, "status", kfarm_outcome_name(trial->outcome));
    pack_text(&pack, "message", trial->message);
    if (trial->outcome != KFARM_OUTCOME_OK)
        pack_bool(&pack, "confirmed", true); /* the failure is the config's own */
    pack_int(&pack, "cuda_version", store->context->device.cuda_version);
    pack_text(&pack, "libcuda", store->context->device.libcuda);
    pack_float(&pack, "hang_ms", store->context->options.hang_ms);
    pack_bool(&pack, "checked", trial->checked);
    pack_bool(&pack, "throttled", trial->throttled);
    pack_bool(&pack, "sanitized", trial->sanitized);
    pack_int(&pack, "sm_mhz", trial->sm_mhz);
    pack_int(&pack, "memory_mhz", trial->memory_mhz);
    if (libraries.any)
        pack_digest(&pack, "libraries", &libraries.digest);
    pack_array(&pack, "samples_us");
    for (size_t i = 0; i < trial->contestant.samples_us.count; i++)
        pack_float(&pack, NULL, trial->contestant.samples_us.items[i]);
    pack_end(&pack);
    pack_end(&pack);
}

static bool note_as_latest(struct timing_store *store, const struct trial *trial) {
    const struct tune_config *config = trial->config;
    const struct records *records = store_records(store, config->problem);
    if (!keeps_results(store) || !store->context->runs_host_code)
        return true;
    struct arena arena = {0};
    struct candidate candidate;
    bool ok = context_candidate(store->context, config, &arena, &candidate);
    struct digest plain = ok ? plain_key(store, config, &candidate.launch) : trial->key, latest;
    arena_free(&arena);
    if (digest_equal(&plain, &trial->key) ||
        (stored_read_digest(records_find(records, &plain), "latest", &latest) &&
         digest_equal(&latest, &trial->key)))
        return ok;
    struct buf payload = {0};
    struct pack pack = {.out = &payload};
    pack_map(&pack, NULL);
    pack_digest(&pack, "latest", &trial->key);
    pack_end(&pack);
    ok = store_append(store, config->problem, &plain, &payload);
    buf_free(&payload);
    return ok;
}

bool store_save_trial(struct timing_store *store, struct trial *trial) {
    if (!trial->unsaved)
        return true;
    trial->unsaved = false;
    struct buf payload = {0};
    write_trial(store, trial, &payload);
    bool ok = store_append(store, trial->config->problem, &trial->key, &payload);
    buf_free(&payload);
    return ok && note_as_latest(store, trial);
}

static struct digest method_digest(const struct timing_store *store) {
    struct hash hash;
    hash_begin(&hash);
    store_hash_method(store, &hash, false);
    return hash_end(&hash);
}

const struct digest *store_code(struct timing_store *store) {
    if (digest_equal(&store->code, &(struct digest){0}))
        store->code = stored_ranking_code(store->context->spec);
    return &store->code;
}

bool store_ranking_is_current(struct timing_store *store, struct stored_ranking *ranking) {
    if (ranking->currency == STORED_RANKING_UNCHECKED) {
        char *path = stored_ranking_find_entry(store->context->farm, store->context->spec,
                                               store_code(store), store->context->arch, ranking);
        ranking->currency = path ? STORED_RANKING_CURRENT : STORED_RANKING_OUTDATED;
        free(path);
    }
    return ranking->currency == STORED_RANKING_CURRENT;
}

struct stored_ranking_index *store_rankings(struct timing_store *store,
                                            const struct problem *problem) {
    struct record_group *group = group_of(store, problem);
    if (!group->is_indexed) {
        struct digest method = method_digest(store);
        stored_ranking_index_load(&group->rankings, &group->records, &method);
        group->is_indexed = true;
    }
    return &group->rankings;
}

struct stored_rankings store_own_rankings(struct timing_store *store, const struct problem *problem,
                                          struct arena *arena) {
    return stored_ranking_index_own(store_rankings(store, problem), store->context->spec,
                                    problem->index, arena);
}

static struct ranking_row *list_rows(const struct timing_store *store,
                                     const struct problem *problem, struct arena *arena) {
    struct ranking_row *rows = arena_alloc(arena, problem->configs.count, sizeof *rows);
    for (size_t i = 0; i < problem->configs.count; i++) {
        const struct tune_config *config = problem->configs.items[i];
        stored_ranking_config_id(store->context->spec, config->built.point, rows[i].config);
        rows[i].absence = config_outcome(config) == KFARM_OUTCOME_MISSING ? ABSENCE_MISSING
                          : config->passed_over                           ? ABSENCE_PASSED_OVER
                          : config->by_choice                             ? ABSENCE_CHOSEN
                                                                          : ABSENCE_NONE;
        if (config->trial) {
            memcpy(rows[i].trial, config->trial->key.bytes, STORED_RANKING_ID_BYTES);
            rows[i].standing = (uint8_t)config->trial->contestant.standing;
        }
    }
    return rows;
}

static void note_search(const struct problem *problem, struct arena *arena,
                        struct stored_ranking *ranking) {
    uint32_t *slots = arena_alloc(arena, problem->configs.count, sizeof *slots);
    for (size_t i = 0; i < problem->configs.count; i++)
        slots[i] = htole32((uint32_t)problem_slot(problem, problem->configs.items[i]->built.point));
    ranking->slots = slots;
    ranking->tried = problem->tried;
    ranking->slot_count = problem->slot_count;
    ranking->budget_seconds = problem->ended_after_seconds;
    ranking->has_settled = problem->has_settled;
}

/* The key includes the field, so tuning a slice of a space does not replace the whole's ranking.
 */
static struct digest ranking_key(const struct timing_store *store,
                                 const struct stored_ranking *ranking) {
    struct hash hash;
    hash_begin(&hash);
    store_hash_method(store, &hash, true);
    hash_text(&hash, "problem", ranking->problem);
    for (size_t i = 0; i < ranking->row_count; i++) {
        hash_bytes(&hash, &ranking->rows[i], offsetof(struct ranking_row, standing));
        hash_bytes(&hash, &ranking->rows[i].absence, 1);
    }
    if (ranking->unjudged)
        hash_int(&hash, "unjudged", (int64_t)ranking->unjudged);
    if (ranking->has_settled)
        hash_int(&hash, "settled", 1);
    if (ranking->tried) {
        hash_int(&hash, "configs", (int64_t)ranking->slot_count);
        hash_int(&hash, "budget_ms", (int64_t)(1000 * ranking->budget_seconds));
        hash_field(&hash, "slots", ranking->slots, ranking->row_count * sizeof *ranking->slots);
    }
    return hash_end(&hash);
}

static void note_winner(struct timing_store *store, const struct tune_config *config,
                        struct arena *arena, struct stored_ranking *ranking) {
    struct buf storage = {0};
    struct artifact artifact;
    struct error error;
    if (artifact_load(config->built.artifact, &storage, arena, &artifact, &error)) {
        ranking->artifact_key = artifact.key;
        ranking->rival_inputs =
            rival_inputs_find(&store->rival_inputs, store->context->farm,
                              spec_program(store->context->spec), &artifact, arena);
    }
    buf_free(&storage);
}

/* Whether the record already says what this ranking does, which came of no new race. If both have
 * one winner, the ranking takes over the record's `repeat_ms` and `everyone` where they are higher.
 */
static bool is_stored(const struct record *record, struct stored_ranking *ranking,
                      struct arena *arena) {
    struct document document = {0};
    struct stored_ranking old = {0};
    bool found = record && document_parse(&document, record->payload.data, record->payload.size) &&
                 stored_ranking_read(&document.root, NULL, arena, &old) &&
                 old.winner - old.rows == ranking->winner - ranking->rows;
    document_free(&document);
    if (found) {
        ranking->repeat_ms = fmax(ranking->repeat_ms, old.repeat_ms);
        ranking->everyone |= old.everyone;
    }
    struct bytes rivals = ranking->rival_inputs;
    return found && !old.unvetted && old.rival_inputs.size == rivals.size &&
           (!rivals.size || !memcmp(old.rival_inputs.data, rivals.data, rivals.size)) &&
           digest_equal(&old.artifact_key, &ranking->artifact_key) &&
           digest_equal(&old.recipe, &ranking->recipe) && digest_equal(&old.code, &ranking->code);
}

bool store_save_ranking(struct timing_store *store, const struct problem *problem, bool run) {
    struct arena arena = {0};
    struct stored_ranking ranking = {
        .device = store->context->device,
        .arch = store->context->arch,
        .problem = stored_ranking_problem(store->context->spec, problem->index, &arena),
        .repeat_ms = store->context->options.repeat_ms,
        .everyone = store->context->options.no_race,
        .unjudged = problem->unjudged,
        .rows = list_rows(store, problem, &arena),
        .row_count = problem->configs.count,
        .binary = problem->winner->built.binary,
        .recipe = spec_recipe(store->context->spec),
        .code = *store_code(store)};
    note_winner(store, problem->winner, &arena, &ranking);
    for (size_t i = 0; i < ranking.row_count; i++)
        if (problem->configs.items[i] == problem->winner)
            ranking.winner = &ranking.rows[i];
    if (problem->tried)
        note_search(problem, &arena, &ranking);
    struct digest key = ranking_key(store, &ranking);
    struct buf payload = {0};
    bool ok =
        !run && is_stored(records_find(store_records(store, problem), &key), &ranking, &arena);
    if (!ok) {
        struct digest method = method_digest(store);
        stored_ranking_write(&ranking, &method, &payload);
        ok = store_append(store, problem, &key, &payload);
        const struct record *record = records_find(store_records(store, problem), &key);
        if (record)
            stored_ranking_index_add(store_rankings(store, problem), record, NULL);
    }
    buf_free(&payload);
    arena_free(&arena);
    return ok;
}
