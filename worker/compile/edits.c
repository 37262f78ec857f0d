#include "worker/compile/edits.h"

#include "cache/key.h"

enum { SLOTS = 8 };

static struct bytes text_of(const struct source_file *file) {
    return (struct bytes){file->text.data, file->text.size};
}

static struct digest digest_tokens(const struct search *search, struct probes scanned,
                                   const char *arch, enum tokens_form form) {
    struct program bare = *search->program;
    struct digest tokens = tokens_digest(bare.text, form);
    bare.text = (struct bytes){(const char *)tokens.bytes, sizeof tokens.bytes};
    struct digest family = key_family(&bare, arch);
    struct hash hash;
    hash_begin(&hash);
    hash_digest(&hash, "tokens of", &family);
    hash_digest(&hash, "compiler", &search->toolchain->digest);
    for (size_t i = 0; i < scanned.count; i++) {
        const struct probe *probe = &scanned.items[i];
        if (!probe->present)
            continue;
        tokens = tokens_digest(text_of(inputs_locate(search, probe, false)), form);
        hash_int(&hash, "root", probe->root);
        hash_digest(&hash, probe->name, &tokens);
    }
    return hash_end(&hash);
}

static struct digest slot_name(const struct digest *tokens, int slot) {
    struct hash hash;
    hash_begin(&hash);
    hash_digest(&hash, "tokens", tokens);
    hash_int(&hash, "slot", slot);
    return hash_end(&hash);
}

enum slot_state { SLOT_EMPTY, SLOT_DAMAGED, SLOT_FULL };

/* Every worker reads the same slots, so damage is left for the one that mends it to count. */
static enum slot_state read_slot(struct lookup *lookup, const struct digest *tokens, int slot,
                                 struct found *found) {
    struct digest name = slot_name(tokens, slot);
    size_t before = lookup->damaged;
    bool is_full = store_find_twin(lookup, &name, found), is_damaged = lookup->damaged > before;
    lookup->damaged = before;
    return is_full ? SLOT_FULL : is_damaged ? SLOT_DAMAGED : SLOT_EMPTY;
}

/* Only a file that the tokens cover may have changed. */
static struct probes brought_up_to_date(struct edits *edits, struct probes old) {
    struct probe *items = arena_copy(&edits->arena, old.items, old.count * sizeof *items);
    for (size_t i = 0; i < old.count; i++)
        for (size_t s = 0; s < edits->scanned.count; s++) {
            const struct probe *now = &edits->scanned.items[s];
            if (now->present && now->root == items[i].root && strcmp(now->name, items[i].name) == 0)
                items[i].digest = now->digest;
        }
    return (struct probes){items, old.count};
}

static bool is_version_of(const struct artifact *entry, const struct digest *family,
                          const struct digest *list) {
    return digest_equal(&entry->family, family) && digest_equal(&entry->inputs, list);
}

static void add_version(struct edits *edits, const struct lookup *lookup,
                        const struct artifact *entry, enum tokens_form form) {
    for (size_t i = 0; i < edits->versions.count; i++)
        if (is_version_of(entry, &edits->versions.items[i].family,
                          &edits->versions.items[i].id.list))
            return;
    if (digest_equal(&entry->family, &lookup->family) && lookup_list(lookup, &entry->inputs))
        return; /* it is the present one */
    struct version version = {.family = entry->family, .form = form};
    struct buf file = {0};
    if (lookup_list_file(lookup->layers, entry, &file) &&
        inputs_parse((struct bytes){file.data, file.size}, &edits->arena, &version.inputs,
                     &version.id)) {
        struct bytes text = lookup->search.program->text;
        version.inputs.user = brought_up_to_date(edits, version.inputs.user);
        version.inputs.source = digest_of(text.data, text.size);
        if (inputs_hold(&version.inputs, &lookup->search))
            ARRAY_PUSH(edits->versions, version);
    }
    buf_free(&file);
}

static void begin(struct edits *edits, struct lookup *lookup, const struct scan *scan,
                  const char *arch) {
    edits->is_begun = true;
    edits->scanned = inputs_gather(&lookup->search, arch, &scan->paths, false, &edits->arena).user;
    struct found found = {0};
    for (enum tokens_form form = 0; form < TOKENS_FORMS; form++) {
        edits->tokens[form] = digest_tokens(&lookup->search, edits->scanned, arch, form);
        for (int slot = 0; slot < SLOTS; slot++)
            if (read_slot(lookup, &edits->tokens[form], slot, &found) == SLOT_FULL)
                add_version(edits, lookup, &found.artifact, form);
    }
    found_free(&found);
}

static void read_lines(struct version *version, const struct search *search) {
    struct lines *lines = &version->lines;
    const struct inputs *inputs = &version->inputs;
    version->has_lines = true;
    lines_add_user_text(lines, search->program->text);
    for (size_t i = 0; i < inputs->options.count; i++)
        lines_add_user_text(lines, bytes_of(inputs->options.items[i]));
    for (size_t i = 0; i < inputs->user.count; i++)
        lines_add_user_text(lines, text_of(inputs_locate(search, &inputs->user.items[i], false)));
    for (size_t i = 0; i < inputs->toolkit.count; i++)
        lines_add_toolkit_text(lines,
                               text_of(inputs_locate(search, &inputs->toolkit.items[i], true)));
}

static bool lines_matter(struct version *version, const struct search *search, const char *kernel,
                         struct kwargs macros) {
    if (!version->has_lines)
        read_lines(version, search);
    lines_add_user_text(&version->lines, bytes_of(kernel));
    for (size_t i = 0; i < macros.count; i++)
        if (macros.items[i].value.kind == VALUE_STRING)
            lines_add_user_text(&version->lines, bytes_of(macros.items[i].value.text));
    return lines_may_matter(&version->lines);
}

const struct version *edits_find(struct edits *edits, struct lookup *lookup,
                                 const struct scan *scan, const struct compile_request *request,
                                 struct kwargs macros, struct found *found) {
    if (!edits->is_begun)
        begin(edits, lookup, scan, request->arch);
    for (size_t i = 0; i < edits->versions.count; i++) {
        struct version *version = &edits->versions.items[i];
        struct digest key = key_config(&version->family, &request->variant, macros);
        struct digest name = inputs_request(&version->id, &key);
        if (lookup_entry(lookup, &name, &version->id.toolchain, found) &&
            (version->form == TOKENS_PLACED ||
             !lines_matter(version, &lookup->search, request->variant.kernel, macros)))
            return version;
    }
    return NULL;
}

/* Takes the first slot that is free, or any. Returns whether that was damaged. */
static bool record(struct lookup *lookup, const struct digest *tokens,
                   const struct artifact *entry) {
    struct found found = {0};
    int chosen = entry->inputs.bytes[0] % SLOTS;
    bool is_there = false, was_damaged = false;
    for (int slot = SLOTS; slot-- > 0 && !is_there;) {
        enum slot_state state = read_slot(lookup, tokens, slot, &found);
        if (state == SLOT_FULL) {
            is_there = is_version_of(&found.artifact, &entry->family, &entry->inputs);
        } else {
            chosen = slot;
            was_damaged = state == SLOT_DAMAGED;
        }
    }
    found_free(&found);
    struct digest name = slot_name(tokens, chosen);
    if (!is_there)
        store_put_twin(lookup->layers.items[lookup->layers.count - 1], &name, entry);
    return was_damaged && !is_there;
}

int64_t edits_record(struct edits *edits, struct lookup *lookup, struct claims *claims,
                     const struct artifact *entry) {
    if (!edits->is_begun || map_find(&edits->recorded, &entry->inputs, sizeof entry->inputs) ||
        !claims_take(claims, &edits->tokens[TOKENS_LOOSE]))
        return 0;
    map_put(&edits->recorded, &entry->inputs, sizeof entry->inputs);
    int64_t mended = 0;
    for (enum tokens_form form = 0; form < TOKENS_FORMS; form++)
        mended += record(lookup, &edits->tokens[form], entry);
    return mended;
}

void edits_free(struct edits *edits) {
    for (size_t i = 0; i < edits->versions.count; i++)
        lines_free(&edits->versions.items[i].lines);
    free(edits->versions.items);
    map_free(&edits->recorded);
    arena_free(&edits->arena);
}
