#include "compilers/launcher/program/replay.h"

#include "base/file.h"
#include "cache/blob_entry.h"
#include "compilers/launcher/program/observe.h"
#include "farm/core/installation.h"
#include "serving/serve.h"

enum { CONTEXT_VERSION = 1 };

static bool is_recorded_variable(struct arena *arena, const char *assignment) {
    const char *name = arena_copy(arena, assignment, strcspn(assignment, "="));
    return variable_is_option(name) || variable_is_for_messages(name);
}

/* Programs, and the scripts that stand in for them, are not carried. Folders are, since the
 * compiler treats a missing one otherwise than an empty one. The machine that replays has its
 * own copy of installed files, and an upgrade of them should count. */
static void pack_files(struct pack *pack, const struct line *line, struct checklist list) {
    struct map folders = {0};
    struct buf text = {0};
    pack_array(pack, "files");
    for (size_t i = 0; i < list.count; i++) {
        const char *path = check_path(line, &list.items[i]);
        if (list.items[i].kind != CHECK_FILE || line_is_installed(line, path))
            continue;
        map_add_text(&folders, dir_exists(path) ? path : path_dir(line->arena, path));
        char start[5] = "";
        int fd = file_is_regular(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
        bool is_carried = fd >= 0 && read(fd, start, sizeof start - 1) >= 0 &&
                          !text_starts_with(start, "\177ELF") && !text_starts_with(start, "#!");
        if (fd >= 0)
            close(fd);
        if (is_carried && file_read(path, SOURCE_LIMIT_BYTES, &text, NULL)) {
            pack_text(pack, NULL, path);
            pack_bytes(pack, NULL, buf_text(&text), text.size);
        }
    }
    pack_end(pack);
    for (size_t i = 0; i < line->search_folders.count; i++)
        if (dir_exists(line->search_folders.items[i]) &&
            !line_is_installed(line, line->search_folders.items[i]))
            map_add_text(&folders, line->search_folders.items[i]);
    pack_array(pack, "folders");
    for (size_t i = 0; i < folders.entries.count; i++)
        pack_text(pack, NULL, folders.entries.items[i].key);
    pack_end(pack);
    map_free(&folders);
    buf_free(&text);
}

bool replay_record(const char *path, const struct store *store, const struct stored *stored,
                   struct error *error) {
    const struct line *line = store->line;
    struct checklist list = {0};
    checklist_parse(stored->result.parts[PART_CHECKS], line->arena, &list);
    struct buf source = {0};
    struct pack pack = {.out = &source};
    pack_map(&pack, NULL);
    pack_int(&pack, "version", CONTEXT_VERSION);
    pack_text(&pack, "compiler", line->compiler);
    pack_strings(&pack, "words", line->words);
    pack_text(&pack, "folder", line->folder);
    pack_bool(&pack, "terminal", line->has_terminal);
    pack_array(&pack, "environment");
    for (size_t i = 0; i < line->environment.count; i++)
        if (is_recorded_variable(line->arena, line->environment.items[i]))
            pack_text(&pack, NULL, line->environment.items[i]);
    pack_end(&pack);
    pack_files(&pack, line, list);
    pack_end(&pack);

    kfarm_action action = store_result_action(store, &stored->state);
    action.context = stored->checks.data;
    action.context_size = stored->checks.size;
    action.source = source.data;
    action.source_size = source.size;
    action.expected_us = stored->result.compile_us;
    kfarm_recorder *recorder = NULL;
    bool ok = kfarm_recorder_open(path, &recorder) == KFARM_OK &&
              kfarm_recorder_add(recorder, &action, KFARM_ROLE_NEEDED) == KFARM_OK;
    /* A bundle needs the index too. The worker writes it along with the result. */
    for (int number = 0; ok && number <= stored->index_number; number++) {
        kfarm_action index = store_index_action(store, number);
        ok = kfarm_recorder_add(recorder, &index, KFARM_ROLE_MEASURED) == KFARM_OK;
    }
    if (!ok)
        error_format(error, ERROR_FAILED, "%s", kfarm_last_error());
    kfarm_recorder_free(recorder);
    buf_free(&source);
    return ok;
}

/* The place in the overlay for a recorded path. Null if its ".." parts would lead out of that. */
static const char *place_in_overlay(const struct line *line, const char *recorded,
                                    struct error *error) {
    const char *path = path_join(line->arena, line->folder, recorded);
    struct strings parts = text_split(line->arena, path, "/");
    int depth = *path == '/' ? 0 : -1;
    for (size_t i = 0; depth >= 0 && i < parts.count; i++)
        depth += !strcmp(parts.items[i], "..") ? -1 : strcmp(parts.items[i], ".") != 0;
    if (depth >= 0)
        return arena_printf(line->arena, "%s%s", line->overlay, path);
    error_format(error, ERROR_INPUT, "the recorded path %s leads above the root folder", path);
    return NULL;
}

static bool fill_overlay(const struct line *line, const msgpack_object *map, struct error *error) {
    const char *place = place_in_overlay(line, line->folder, error);
    bool ok = place && dir_make_all(place, error);
    struct strings folders = unpack_strings(map, "folders", line->arena);
    for (size_t i = 0; ok && i < folders.count; i++)
        ok =
            (place = place_in_overlay(line, folders.items[i], error)) && dir_make_all(place, error);
    msgpack_object_array files = unpack_array(map, "files");
    for (size_t i = 0; ok && i + 1 < files.size; i += 2) {
        struct bytes text = unpack_bytes(&files.ptr[i + 1], NULL);
        place = place_in_overlay(line, unpack_text(&files.ptr[i], NULL, line->arena, ""), error);
        ok = place && file_publish(place, text.data, text.size, error);
    }
    return ok;
}

/* A recording may name any arguments, but only a compiler that the launcher knows by its name. */
static bool read_line(const msgpack_object *map, struct line *line, struct error *error) {
    struct arena *arena = line->arena;
    if (unpack_int(map, "version", 0) != CONTEXT_VERSION)
        return error_set(error, ERROR_INPUT, "another version of kfarm-cc recorded this compile");
    line->compiler = unpack_text(map, "compiler", arena, "");
    line->words = unpack_strings(map, "words", arena);
    line->folder = unpack_text(map, "folder", arena, "");
    line->has_terminal = unpack_bool(map, "terminal", false);
    struct words environment = {.arena = arena};
    struct strings recorded = unpack_strings(map, "environment", arena);
    for (size_t i = 0; i < recorded.count; i++)
        if (is_recorded_variable(arena, recorded.items[i]))
            words_add(&environment, recorded.items[i]);
    for (char **at = environ; *at; at++)
        if (!is_recorded_variable(arena, *at) && !text_starts_with(*at, "PWD="))
            words_add(&environment, *at);
    words_printf(&environment, "PWD=%s", line->folder);
    line->environment = words_list(&environment);
    if (!line->words.count || !line_parse(line))
        return error_set(error, ERROR_INPUT, "the recorded line is not one that kfarm-cc caches");
    /* Called by a bare name, GCC looks for itself on PATH, which may differ here. */
    const char *name = line->words.items[0], *found = check_search(line, "PATH", name);
    if (!found || strcmp(found, line->compiler) != 0)
        line->words =
            strings_concat(arena, (struct strings){&line->compiler, 1},
                           (struct strings){line->words.items + 1, line->words.count - 1});
    return fill_overlay(line, map, error);
}

/* Says which action the line is on this machine. Where the compiler is missing, it stays as it was
 * recorded, so that a bundle can still be written from a cache. */
static bool resolve(struct call *call, struct store *store, struct error *error) {
    enum { MAX_TRIES = 8 };
    struct stored found = {0};
    struct bytes checks = unpack_bytes(call->request, "context");
    if (!checks.data)
        return error_set(error, ERROR_INPUT, "the recorded compile has no checklist");
    pack_text(call->reply, "status", "ok");
    if (!path_is_program(store->line->compiler))
        return true;
    if (!store_find(store, &found)) {
        bool is_built = false;
        for (int tries = 0; !is_built && checks.data && tries < MAX_TRIES; tries++) {
            is_built = store_try(store, checks, &found);
            checks = found.result.parts[PART_CHECKS];
        }
        if (is_built) /* only the index was lost, and the cache may be read-only */
            store_put_index(store, &found, NULL);
    }
    kfarm_action action = store_result_action(store, &found.state);
    pack_text(call->reply, "toolchain", action.toolchain);
    pack_bytes(call->reply, "request", action.request, action.request_size);
    pack_bytes(call->reply, "context", found.checks.data, found.checks.size);
    return true;
}

/* A failure is not stored: it may be this machine's, and the recorded compile succeeded. */
static bool build(struct call *call, struct store *store, struct error *error) {
    struct compile compile;
    struct stored made = {.checks = unpack_bytes(call->request, "context")};
    bool ok = compile_run(&compile, store->line, error);
    const char *objection = !ok ? NULL
                            : compile.status
                                ? arena_printf(call->arena, "%s%s%s failed", buf_text(&compile.out),
                                               buf_text(&compile.err), store->line->compiler)
                                : observe_result(&compile, store->cache_dir, &made.result);
    if (objection) {
        pack_text(call->reply, "status", "failed");
        pack_text(call->reply, "log", objection);
    } else if (ok) {
        struct checklist recorded, own;
        struct blob blobs[PART_COUNT];
        for (size_t i = 0; i < PART_COUNT; i++)
            blobs[i] = (struct blob){PART_NAMES[i], made.result.parts[i]};
        if (!checklist_parse(made.checks, call->arena, &recorded) ||
            (checklist_parse(made.result.parts[PART_CHECKS], call->arena, &own) &&
             checklist_equal(recorded, own)))
            made.checks = made.result.parts[PART_CHECKS]; /* it has this machine's stamps */
        store_claim(store);
        ok = store_put_index(store, &made, error);
        pack_text(call->reply, "status", "ok");
        blobs_pack(call->reply, "blobs", (struct blobs){blobs, PART_COUNT});
    }
    compile_end(&compile);
    return ok;
}

static bool handle(struct call *call, struct error *error) {
    const char *scratch = worker_scratch(error);
    if (!scratch || !(scratch = path_real(call->arena, scratch)))
        return false;
    /* The farm ends with the request, so that its index reaches the remote cache before the reply.
     */
    kfarm_farm *farm;
    if (kfarm_create(NULL, &farm) != KFARM_OK)
        return error_set(error, ERROR_MACHINE, "%s", kfarm_last_error());
    struct line line = {.arena = call->arena,
                        .overlay = path_join(call->arena, scratch, "overlay")};
    struct bytes source = unpack_bytes(call->request, "source");
    struct document document = {0};
    struct store store = {0};
    bool ok = ((source.data && document_parse(&document, source.data, source.size)) ||
               error_set(error, ERROR_INPUT, "the recorded compile is damaged")) &&
              read_line(&document.root, &line, error) && store_open(&store, farm, &line, error) &&
              (unpack_is(call->request, "type", "resolve") ? resolve : build)(call, &store, error);
    store_close(&store);
    kfarm_destroy(farm);
    document_free(&document);
    dir_remove_all(line.overlay);
    return ok;
}

void replay_serve(void) {
    static const struct handler HANDLERS[] = {{"resolve", handle}, {"action", handle}};
    serve(HANDLERS, COUNT_OF(HANDLERS));
}
