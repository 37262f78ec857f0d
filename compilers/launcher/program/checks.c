#include "compilers/launcher/program/checks.h"

#include "base/file.h"
#include "base/volume.h"
#include "protocol/pack.h"

const char *check_path(const struct line *line, const struct check *check) {
    if (check->root < 0)
        return check->name;
    const char *root = line->roots.items[check->root];
    char *path = arena_alloc(line->arena, strlen(root) + strlen(check->name) + 1, 1);
    stpcpy(stpcpy(path, root), check->name);
    return path;
}

const char *check_search(const struct line *line, const char *variable, const char *name) {
    for (const char *rest = line_variable(line, variable); rest;) {
        int size = (int)strcspn(rest, ":");
        const char *path = arena_printf(line->arena, "%.*s%s%s", size, rest, size ? "/" : "", name);
        if (file_is_regular(path) && (strcmp(variable, "PATH") != 0 || access(path, X_OK) == 0))
            return path;
        rest = rest[size] ? rest + size + 1 : NULL;
    }
    return NULL;
}

bool check_stamp(const char *path, const struct stat *status, struct known_file *known) {
    static dev_t last_device; /* a hit asks this of hundreds of files in a row */
    static uint64_t last_volume;
    known->stamp = stamp_of(status);
    if (status->st_ctim.tv_nsec)
        return volume_vouches(path, status, &known->volume);
    if (status->st_dev != last_device)
        volume_vouches(path, status, &last_volume);
    last_device = status->st_dev;
    known->volume = last_volume;
    return last_volume != 0;
}

static bool is_known(const char *path, const struct known_file *known) {
    struct stat status;
    struct known_file now;
    return stat(path, &status) == 0 && check_stamp(path, &status, &now) &&
           now.volume == known->volume && !memcmp(&now.stamp, &known->stamp, sizeof now.stamp);
}

/* A file that the snapshot has already counts as it was then. */
static bool hash_file(struct hash *hash, const char *path, const struct known_file *known,
                      struct snapshot *snapshot) {
    if (!path) {
        hash_bytes(hash, "-", 1);
        return true;
    }
    if (known && !map_has_text(&snapshot->files, path) && is_known(path, known)) {
        hash_bytes(hash, "f", 1);
        hash_bytes(hash, &known->digest, sizeof known->digest);
        return true;
    }
    const struct source_file *file = snapshot_get(snapshot, path);
    mode_t mode = file->status.st_mode;
    hash_bytes(hash, S_ISREG(mode) ? "f" : S_ISDIR(mode) ? "d" : mode ? "?" : "-", 1);
    if (!S_ISREG(mode))
        return !file->trouble;
    hash_bytes(hash, &file->digest, sizeof file->digest);
    return file->present;
}

/* `firsts` has the first check that found each identity. */
static void hash_first(struct hash *hash, const void *identity, size_t size, struct check *check,
                       struct checklist list, struct map *firsts) {
    struct map_entry *first = map_put(firsts, identity, size);
    first->value = first->value ? first->value : check;
    hash_int(hash, "same as", (struct check *)first->value - list.items);
}

/* clang tells files apart by their inodes, and GCC by their bytes and their time in seconds. */
static void hash_alias(struct hash *hash, const struct source_file *file, struct check *check,
                       struct checklist list, struct map *firsts) {
    const struct stat *status = &file->status;
    if (check->kind == CHECK_ALIAS && !S_ISDIR(status->st_mode)) {
        hash_bytes(hash, "-", 1);
        return;
    }
    const uint64_t identity[] = {status->st_dev, status->st_ino};
    hash_first(hash, identity, sizeof identity, check, list, firsts);
    const struct {
        struct digest digest;
        int64_t seconds;
    } likeness = {file->digest, status->st_mtime};
    if (check->kind == CHECK_TWIN)
        hash_first(hash, &likeness, sizeof likeness, check, list, firsts);
}

/* A target that moves with a root or with the working folder is named from there. */
static void hash_target(struct hash *hash, const struct line *line, const char *path) {
    const char *target = line_resolve(line, path), *rest;
    int root = line_find_root(line, target, &rest);
    if (root < 0 && *path != '/' && !path_is_under(target, line_resolve(line, "."), &rest))
        rest = target;
    hash_int(hash, "root", root);
    hash_text(hash, "target", rest);
}

bool checklist_state(struct checklist list, const struct line *line, struct snapshot *snapshot,
                     struct digest *state) {
    struct hash hash;
    hash_begin(&hash);
    struct map firsts = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < list.count; i++) {
        struct check *check = &list.items[i];
        if (!(ok = check->root < (int)line->roots.count))
            break;
        const char *name = check_path(line, check), *value;
        const uint8_t head[] = {check->kind, check->root & 0xff, check->root >> 8 & 0xff};
        hash_bytes(&hash, head, sizeof head);
        hash_bytes(&hash, check->name, strlen(check->name) + 1);
        switch (check->kind) {
        case CHECK_FILE:
            ok = hash_file(&hash, line_locate(line, name), check->known, snapshot);
            break;
        case CHECK_ALIAS:
        case CHECK_TWIN:
            hash_alias(&hash, snapshot_get(snapshot, line_locate(line, name)), check, list,
                       &firsts);
            break;
        case CHECK_TARGET:
            hash_target(&hash, line, name);
            break;
        case CHECK_PROGRAM:
        case CHECK_LIBRARY:
            value = check->kind == CHECK_PROGRAM ? "PATH" : "LD_LIBRARY_PATH";
            ok = hash_file(&hash, check_search(line, value, name), check->known, snapshot);
            break;
        case CHECK_LISTING: {
            struct strings names = dir_list(line->arena, line_locate(line, name));
            for (size_t n = 0; n < names.count; n++)
                hash_text(&hash, "name", names.items[n]);
            break;
        }
        case CHECK_VARIABLE:
            value = line_variable(line, name);
            hash_text(&hash, value ? "value" : "unset", value ? value : "");
            break;
        case CHECK_ROOT:
        case CHECK_FOLDER:
            hash_text(&hash, "path", check->kind == CHECK_ROOT ? name : line->folder);
            break;
        case CHECK_TERMINAL:
            hash_int(&hash, "terminal", line->has_terminal);
            break;
        default:
            ok = false;
        }
    }
    map_free(&firsts);
    *state = hash_end(&hash);
    return ok;
}

bool checklist_equal(struct checklist a, struct checklist b) {
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (a.items[i].kind != b.items[i].kind || a.items[i].root != b.items[i].root ||
            strcmp(a.items[i].name, b.items[i].name) != 0)
            return false;
    return a.count == b.count;
}

enum { FIELDS = 4 };

struct bytes checklist_write(struct checklist list, struct arena *arena) {
    struct buf out = {0};
    struct pack pack = {.out = &out};
    pack_map(&pack, NULL);
    pack_array(&pack, "checks");
    for (size_t i = 0; i < list.count; i++) {
        const struct check *check = &list.items[i];
        pack_int(&pack, NULL, check->kind);
        pack_int(&pack, NULL, check->root);
        pack_bytes(&pack, NULL, check->name, strlen(check->name));
        pack_bytes(&pack, NULL, check->known ? (const void *)check->known : "",
                   check->known ? sizeof *check->known : 0);
    }
    pack_end(&pack);
    pack_end(&pack);
    struct bytes bytes = {arena_copy(arena, out.data, out.size), out.size};
    buf_free(&out);
    return bytes;
}

bool checklist_parse(struct bytes bytes, struct arena *arena, struct checklist *list) {
    struct document document = {0};
    if (!bytes.data || !document_parse(&document, bytes.data, bytes.size))
        return false;
    msgpack_object_array fields = unpack_array(&document.root, "checks");
    list->count = fields.size / FIELDS;
    list->items = arena_alloc(arena, list->count, sizeof *list->items);
    for (size_t i = 0; i < list->count; i++) {
        const msgpack_object *field = fields.ptr + i * FIELDS;
        struct bytes name = unpack_bytes(field + 2, NULL), known = unpack_bytes(field + 3, NULL);
        list->items[i] = (struct check){
            (enum check_kind)unpack_int(field, NULL, 0), (int)unpack_int(field + 1, NULL, -1),
            name.data ? arena_copy(arena, name.data, name.size) : "",
            known.size == sizeof(struct known_file) ? arena_copy(arena, known.data, known.size)
                                                    : NULL};
    }
    document_free(&document);
    return list->count > 0;
}
