#include "cache/lookup.h"

#include "base/file.h"
#include "cache/layout.h"
#include "cache/seal.h"

const struct inputs_id *lookup_list(const struct lookup *lookup, const struct digest *list) {
    for (size_t i = 0; i < lookup->lists.count; i++)
        if (digest_equal(&lookup->lists.items[i].list, list))
            return &lookup->lists.items[i];
    return NULL;
}

static void read_list(struct lookup *lookup, const char *path, const struct digest *name) {
    struct buf file = {0};
    struct arena arena = {0};
    struct inputs inputs;
    struct inputs_id id;
    if (file_read(path, SEALED_LIMIT_BYTES, &file, NULL)) {
        if (inputs_parse((struct bytes){file.data, file.size}, &arena, &inputs, &id) &&
            digest_equal(&id.list, name)) {
            map_add_text(&lookup->read, path);
            if (inputs_hold(&inputs, &lookup->search))
                ARRAY_PUSH(lookup->lists, id);
        } else {
            lookup->damaged++;
        }
    }
    arena_free(&arena);
    buf_free(&file);
}

void lookup_refresh(struct lookup *lookup) {
    struct arena arena = {0};
    for (size_t layer = 0; layer < lookup->layers.count; layer++) {
        const char *dir =
            path_join(&arena, lookup->layers.items[layer], layout_family(&lookup->family).text);
        struct strings names = dir_list(&arena, dir);
        for (size_t i = 0; i < names.count; i++) {
            struct digest name;
            const char *path = path_join(&arena, dir, names.items[i]);
            if (digest_parse(names.items[i], &name) && !names.items[i][DIGEST_HEX_CHARS] &&
                !map_has_text(&lookup->read, path) && !lookup_list(lookup, &name))
                read_list(lookup, path, &name);
        }
    }
    arena_free(&arena);
}

bool lookup_entry(struct lookup *lookup, const struct digest *request,
                  const struct digest *toolchain, struct found *found) {
    struct cache_name name = layout_entry(request, toolchain);
    for (size_t layer = 0; layer < lookup->layers.count; layer++) {
        struct error error;
        error.code = 0;
        arena_free(&found->arena);
        found->path = path_join(&found->arena, lookup->layers.items[layer], name.text);
        if (artifact_load(found->path, &found->file, &found->arena, &found->artifact, &error) &&
            digest_equal(&found->artifact.request, request) &&
            digest_equal(&found->artifact.toolchain, toolchain))
            return true;
        lookup->damaged += error.code == 0;
    }
    return false;
}

bool lookup_find(struct lookup *lookup, const struct digest *key, struct found *found) {
    /* With no compiler, several toolchains' entries can match: one that compiled is preferred. */
    for (int takes_rejected = 0, any = 1; takes_rejected < 2 && any; takes_rejected++) {
        any = 0;
        for (size_t i = 0; i < lookup->lists.count; i++) {
            const struct inputs_id *id = &lookup->lists.items[i];
            struct digest request = inputs_request(id, key);
            if (!lookup_entry(lookup, &request, &id->toolchain, found))
                continue;
            if (!found->artifact.rejected || takes_rejected ||
                toolchain_compiler(lookup->search.toolchain))
                return true;
            any = 1;
        }
    }
    return false;
}

bool lookup_list_file(struct strings layers, const struct artifact *entry, struct buf *file) {
    struct cache_name name = layout_inputs(&entry->family, &entry->inputs);
    struct arena arena = {0};
    bool found = false;
    for (size_t i = 0; i < layers.count && !found; i++) {
        struct inputs inputs;
        struct inputs_id id;
        found = file_read(path_join(&arena, layers.items[i], name.text), SEALED_LIMIT_BYTES, file,
                          NULL) &&
                inputs_parse((struct bytes){file->data, file->size}, &arena, &inputs, &id) &&
                digest_equal(&id.list, &entry->inputs);
    }
    arena_free(&arena);
    return found;
}

void lookup_free(struct lookup *lookup) {
    free(lookup->lists.items);
    map_free(&lookup->read);
}

void found_free(struct found *found) {
    buf_free(&found->file);
    arena_free(&found->arena);
}
