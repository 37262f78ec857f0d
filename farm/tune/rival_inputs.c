#include "farm/tune/rival_inputs.h"

#include "farm/core/farm.h"

/* With no toolchain only the user's files are compared, and so the same ones on every machine. */
static struct roots users_roots(struct snapshot *snapshot, const struct program *program) {
    return (struct roots){.snapshot = snapshot, .dir = program->dir, .includes = program->includes};
}

/* The user's probes in one of the family's lists. */
static struct probes read_probes(const struct lookup *lookup, const struct digest *name,
                                 struct arena *arena) {
    struct artifact entry = {.family = lookup->family, .inputs = *name};
    struct buf file = {0};
    struct inputs list;
    bool ok =
        lookup_list_file(lookup->layers, &entry, &file) &&
        inputs_parse((struct bytes){file.data, file.size}, arena, &list, &(struct inputs_id){0});
    buf_free(&file);
    return ok ? list.user : (struct probes){0};
}

struct bytes rival_inputs_find(struct rival_inputs *known, kfarm_farm *farm,
                               const struct program *program, const struct artifact *winner,
                               struct arena *arena) {
    struct lookup *lookup = &known->lookup;
    if (!digest_equal(&lookup->family, &winner->family)) {
        lookup_free(lookup);
        known->snapshot.notes_dir = farm_cache_dir(farm, NULL);
        *lookup = (struct lookup){.roots = users_roots(&known->snapshot, program),
                                  .family = winner->family};
        farm_layers(farm, &known->arena, &lookup->layers, NULL);
    }
    lookup_refresh(lookup);
    struct map seen = {0};
    ARRAY(struct probe) others = {0};
    for (size_t i = 0; lookup->lists.count > 1 && i <= lookup->lists.count; i++) {
        /* The winner's list comes first, and only fills `seen`. */
        struct probes probes =
            read_probes(lookup, i ? &lookup->lists.items[i - 1].list : &winner->inputs, arena);
        for (size_t p = 0; p < probes.count; p++) {
            const struct probe *probe = &probes.items[p];
            const char *key = arena_printf(arena, "%d %s", (int)probe->root, probe->name);
            if (i && !map_has_text(&seen, key))
                ARRAY_PUSH(others, *probe);
            map_add_text(&seen, key);
        }
    }
    struct buf file = {0};
    if (others.count)
        inputs_write(&(struct inputs){.user = {others.items, others.count}}, &file);
    struct bytes kept = {arena_copy(arena, buf_text(&file), file.size), file.size};
    buf_free(&file);
    free(others.items);
    map_free(&seen);
    return kept;
}

bool rival_inputs_hold(struct bytes file, const struct program *program) {
    struct snapshot snapshot = {0};
    struct roots roots = users_roots(&snapshot, program);
    struct inputs list = {0};
    bool holds = !file.size || inputs_parse(file, &snapshot.arena, &list, &(struct inputs_id){0});
    for (size_t i = 0; holds && i < list.user.count; i++)
        holds = inputs_probe_holds(&roots, &list.user.items[i], false);
    snapshot_free(&snapshot);
    return holds;
}

void rival_inputs_free(struct rival_inputs *known) {
    lookup_free(&known->lookup);
    snapshot_free(&known->snapshot);
    arena_free(&known->arena);
}
