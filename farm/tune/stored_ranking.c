#include "farm/tune/stored_ranking.h"

#include <string.h>

#include "farm/core/compiler.h"
#include "farm/sweep/target.h"
#include "farm/tune/rival_inputs.h"

const char *stored_ranking_problem(const kfarm_spec *spec, size_t problem, struct arena *arena) {
    struct buf text = {0};
    kwargs_format(&text, spec_problem(spec, problem, arena));
    const char *copy = arena_strdup(arena, buf_text(&text));
    buf_free(&text);
    return copy;
}

void stored_ranking_config_id(const kfarm_spec *spec, size_t point,
                              uint8_t id[STORED_RANKING_ID_BYTES]) {
    struct arena arena = {0};
    struct buf text = {0};
    kwargs_format(&text, spec_config(spec, point, &arena));
    struct digest digest = digest_of(buf_text(&text), text.size);
    memcpy(id, digest.bytes, STORED_RANKING_ID_BYTES);
    buf_free(&text);
    arena_free(&arena);
}

bool stored_ranking_is_for(const struct stored_ranking *ranking, const struct device_info *device) {
    return strcmp(ranking->device.name, device->name) == 0 &&
           strcmp(ranking->device.driver, device->driver) == 0 &&
           strcmp(ranking->device.variables, device->variables) == 0 &&
           ranking->device.sm_count == device->sm_count &&
           device_same_libcuda(&ranking->device, device);
}

struct digest stored_ranking_code(const kfarm_spec *spec) {
    struct snapshot snapshot = {0};
    struct scan scan = {0};
    struct hash hash;
    hash_begin(&hash);
    spec_hash_code(spec, &hash);
    /* With no toolchain only the user's files are found, and so the same ones on every machine. */
    const struct program *program = spec_program(spec);
    struct search search = {&snapshot, program, &(struct toolchain){0}};
    sweep_scan(&scan, &search);
    struct strings sources = program->compiler->sources
                                 ? program->compiler->sources(program, &snapshot.arena)
                                 : (struct strings){0};
    for (size_t i = 0; i < sources.count; i++)
        scan_file(&scan, &search, snapshot_get(&snapshot, sources.items[i]));
    for (size_t i = 0; i < scan.paths.entries.count; i++) {
        const struct source_file *file = snapshot_get(&snapshot, scan.paths.entries.items[i].key);
        if (file->present)
            hash_digest(&hash, "file", &file->digest);
    }
    scan_free(&scan);
    snapshot_free(&snapshot);
    return hash_end(&hash);
}

char *stored_ranking_find_entry(kfarm_farm *farm, const kfarm_spec *spec, const struct digest *code,
                                const char *arch, const struct stored_ranking *ranking) {
    if (!digest_equal(&ranking->code, code) && !digest_equal(&ranking->code, &(struct digest){0}))
        return NULL;
    struct digest recipe = spec_recipe(spec);
    if ((ranking->same_problem || spec_is_file(spec)) && !digest_equal(&recipe, &ranking->recipe))
        return NULL;
    if (!rival_inputs_hold(ranking->rival_inputs, spec_program(spec)))
        return NULL;
    return sweep_find_entry(farm, spec, arch, &ranking->artifact_key, ranking->binary);
}

static bool read_search(const msgpack_object *map, struct arena *arena,
                        struct stored_ranking *ranking) {
    struct bytes slots = unpack_bytes(map, "slots");
    ranking->tried = (size_t)unpack_int(map, "tried", 0);
    ranking->slot_count = (size_t)unpack_int(map, "configs", 0);
    ranking->budget_seconds = unpack_float(map, "budget_seconds", 0);
    ranking->has_settled = unpack_bool(map, "settled", false);
    ranking->slots = ranking->tried ? arena_copy(arena, slots.data, slots.size) : NULL;
    return !ranking->tried || (ranking->tried <= ranking->row_count &&
                               slots.size == ranking->row_count * sizeof *ranking->slots);
}

bool stored_ranking_read(const msgpack_object *map, const struct digest *method,
                         struct arena *arena, struct stored_ranking *ranking) {
    struct digest theirs;
    if (!unpack_digest(map, "method", &theirs) || (method && !digest_equal(&theirs, method)))
        return false;
    struct bytes rows = unpack_bytes(map, "field");
    int64_t winner = unpack_int(map, "winner", -1);
    ranking->row_count = rows.size / sizeof *ranking->rows;
    if (winner < 0 || (size_t)winner >= ranking->row_count)
        return false;
    ranking->rows = arena_copy(arena, rows.data, rows.size);
    ranking->winner = &ranking->rows[winner];
    ranking->arch = unpack_text(map, "arch", arena, "");
    ranking->problem = unpack_text(map, "problem", arena, "");
    ranking->binary = unpack_text(map, "binary", arena, "");
    ranking->repeat_ms = unpack_float(map, "repeat_ms", 0);
    ranking->everyone = unpack_bool(map, "everyone", false);
    ranking->unjudged = (size_t)unpack_int(map, "unjudged", 0);
    ranking->unvetted = !unpack_bool(map, "vetted", false);
    unpack_digest(map, "artifact", &ranking->artifact_key);
    unpack_digest(map, "recipe", &ranking->recipe);
    unpack_digest(map, "code", &ranking->code);
    struct bytes rivals = unpack_bytes(map, "rival_inputs");
    ranking->rival_inputs =
        (struct bytes){arena_copy(arena, rivals.data, rivals.size), rivals.size};
    return read_search(map, arena, ranking) &&
           device_info_unpack(unpack_find(map, "device"), arena, &ranking->device);
}

static int compare_rankings(const void *left, const void *right) {
    const struct stored_ranking *a = left, *b = right;
    if (!a->unjudged != !b->unjudged)
        return a->unjudged ? 1 : -1;
    if (a->tried != b->tried)
        return !a->tried || (b->tried && a->tried > b->tried) ? -1 : 1;
    return (a->stamp_us < b->stamp_us) - (a->stamp_us > b->stamp_us);
}

struct stored_ranking_node {
    struct stored_ranking ranking;
    struct stored_ranking_node *next; /* of the same problem */
};

void stored_ranking_index_add(struct stored_ranking_index *index, const struct record *record,
                              const struct digest *method) {
    struct document document = {0};
    struct stored_ranking ranking = {.key = record->key, .stamp_us = record->stamp_us};
    bool is_ranking = document_parse(&document, record->payload.data, record->payload.size) &&
                      stored_ranking_read(&document.root, method, &index->arena, &ranking);
    document_free(&document);
    if (!is_ranking)
        return;
    struct map_entry *slot = map_put(&index->by_problem, ranking.problem, strlen(ranking.problem));
    struct stored_ranking_node *node = slot->value;
    while (node && !digest_equal(&node->ranking.key, &ranking.key))
        node = node->next;
    if (!node) {
        node = arena_alloc(&index->arena, 1, sizeof *node);
        node->next = slot->value;
        slot->value = node;
        index->count++;
    }
    node->ranking = ranking;
    index->all = (struct stored_rankings){0};
}

void stored_ranking_index_load(struct stored_ranking_index *index, const struct records *records,
                               const struct digest *method) {
    for (size_t i = 0; records && i < records->by_key.entries.count; i++)
        stored_ranking_index_add(index, records->by_key.entries.items[i].value, method);
}

struct stored_rankings stored_ranking_index_own(const struct stored_ranking_index *index,
                                                const kfarm_spec *spec, size_t problem,
                                                struct arena *arena) {
    const char *text = stored_ranking_problem(spec, problem, arena);
    const struct stored_ranking_node *first = map_get(&index->by_problem, text, strlen(text));
    size_t count = 0;
    for (const struct stored_ranking_node *node = first; node; node = node->next)
        count++;
    struct stored_rankings rankings = {arena_alloc(arena, count, sizeof *rankings.items), 0};
    for (const struct stored_ranking_node *node = first; node; node = node->next) {
        rankings.items[rankings.count] = node->ranking;
        rankings.items[rankings.count++].same_problem = true;
    }
    qsort(rankings.items, rankings.count, sizeof *rankings.items, compare_rankings);
    return rankings;
}

struct stored_rankings stored_ranking_index_all(struct stored_ranking_index *index) {
    struct stored_rankings *all = &index->all;
    if (all->items)
        return *all;
    all->items = arena_alloc(&index->arena, index->count, sizeof *all->items);
    for (size_t i = 0; i < index->by_problem.entries.count; i++)
        for (const struct stored_ranking_node *node = index->by_problem.entries.items[i].value;
             node; node = node->next)
            all->items[all->count++] = node->ranking;
    qsort(all->items, all->count, sizeof *all->items, compare_rankings);
    return *all;
}

void stored_ranking_index_free(struct stored_ranking_index *index) {
    map_free(&index->by_problem);
    arena_free(&index->arena);
}

void stored_ranking_write(const struct stored_ranking *ranking, const struct digest *method,
                          struct buf *out) {
    struct pack pack = {.out = out};
    pack_map(&pack, NULL);
    pack_digest(&pack, "method", method);
    pack_map(&pack, "device");
    device_info_pack(&pack, &ranking->device);
    pack_end(&pack);
    pack_text(&pack, "arch", ranking->arch);
    pack_text(&pack, "problem", ranking->problem);
    pack_float(&pack, "repeat_ms", ranking->repeat_ms);
    pack_bool(&pack, "everyone", ranking->everyone);
    pack_int(&pack, "unjudged", (int64_t)ranking->unjudged);
    pack_bool(&pack, "vetted", true);
    pack_bytes(&pack, "field", ranking->rows, ranking->row_count * sizeof *ranking->rows);
    pack_int(&pack, "winner", ranking->winner - ranking->rows);
    pack_text(&pack, "binary", ranking->binary);
    pack_digest(&pack, "artifact", &ranking->artifact_key);
    pack_digest(&pack, "recipe", &ranking->recipe);
    pack_digest(&pack, "code", &ranking->code);
    if (ranking->rival_inputs.size)
        pack_bytes(&pack, "rival_inputs", ranking->rival_inputs.data, ranking->rival_inputs.size);
    if (ranking->tried) {
        pack_int(&pack, "tried", (int64_t)ranking->tried);
        pack_int(&pack, "configs", (int64_t)ranking->slot_count);
        pack_float(&pack, "budget_seconds", ranking->budget_seconds);
        pack_bool(&pack, "settled", ranking->has_settled);
        pack_bytes(&pack, "slots", ranking->slots, ranking->row_count * sizeof *ranking->slots);
    }
    pack_end(&pack);
}
