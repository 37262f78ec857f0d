#include "driver/closure.h"

#include <string.h>

#include "base/file.h"
#include "driver/dynamic.h"
#include "driver/needed.h"

#define LOADER_CACHE "/etc/ld.so.cache"
#define LOADER_CACHE_MAGIC "glibc-ld.so.cache1.1"
#define SYSTEM_FOLDERS "/lib64:/usr/lib64:/lib:/usr/lib"

enum { LOADER_CACHE_LIMIT_BYTES = 64 * 1024 * 1024 };

/* glibc's. Names and paths are offsets from the header. */
struct cache_header {
    char magic[sizeof LOADER_CACHE_MAGIC - 1];
    uint32_t count, unused[6];
};

struct cache_entry {
    uint32_t flags, name, path, unused[3];
};

struct object {
    const char *path;
    struct dynamic dynamic;
    struct strings rpath; /* its own, then those of the objects that led to it */
};

struct walk {
    struct arena *arena;
    struct strings roots;
    int machine;
    ARRAY(struct object) objects;
};

static bool is_left_out(const char *name) {
    static const char *const PREFIXES[] = {
        "ld-linux",      "libc.so",     "libm.so",      "libmvec.so", "libdl.so",     "librt.so",
        "libpthread.so", "libgcc_s.so", "libstdc++.so", "libcuda.so", "libcudart.so", "libnvidia-"};
    for (size_t i = 0; i < COUNT_OF(PREFIXES); i++)
        if (text_starts_with(name, PREFIXES[i]))
            return true;
    return false;
}

/* An empty item is the working folder. */
static struct strings split_folders(struct arena *arena, const char *list, const char *origin) {
    struct strings folders = {0};
    char *rest = list && *list ? arena_strdup(arena, list) : NULL;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        for (const char *const *word = (const char *const[]){"$ORIGIN", "${ORIGIN}", NULL}; *word;
             word++)
            if (text_starts_with(folder, *word))
                folder = arena_printf(arena, "%s%s", origin, folder + strlen(*word));
        folders = strings_concat(arena, folders, (struct strings){&folder, 1});
    }
    return folders;
}

/* The loader passes over a library for another machine. */
static bool try_file(const struct walk *walk, const char *path, struct object *object) {
    object->path = path;
    return path && dynamic_read(path, walk->arena, &object->dynamic) &&
           object->dynamic.machine == walk->machine;
}

static bool try_folders(const struct walk *walk, struct strings folders, const char *name,
                        struct object *object) {
    for (size_t i = 0; i < folders.count; i++)
        if (try_file(walk, path_join(walk->arena, folders.items[i], name), object))
            return true;
    return false;
}

static bool try_loader_cache(const struct walk *walk, const char *name, struct object *object) {
    struct buf file = {0};
    struct cache_header header = {0};
    const char *start = file_read(LOADER_CACHE, LOADER_CACHE_LIMIT_BYTES, &file, NULL)
                            ? memmem(file.data, file.size, LOADER_CACHE_MAGIC, sizeof header.magic)
                            : NULL;
    size_t size = start ? (size_t)(file.data + file.size - start) : 0;
    if (size >= sizeof header)
        memcpy(&header, start, sizeof header);
    bool found = false;
    struct cache_entry entry;
    for (size_t i = 0, at = sizeof header; !found && i < header.count && at + sizeof entry <= size;
         i++, at += sizeof entry) {
        memcpy(&entry, start + at, sizeof entry);
        found = entry.name < size && entry.path < size && strcmp(start + entry.name, name) == 0 &&
                try_file(walk, arena_strdup(walk->arena, start + entry.path), object);
    }
    buf_free(&file);
    return found;
}

/* In the order that ld.so(8) gives. */
static bool locate(const struct walk *walk, const struct object *by, const char *name,
                   struct object *object) {
    struct arena *arena = walk->arena;
    const char *origin = path_dir(arena, by->path);
    if (strchr(name, '/'))
        return try_file(walk, name, object);
    return (!by->dynamic.runpath && try_folders(walk, by->rpath, name, object)) ||
           try_folders(walk, split_folders(arena, getenv("LD_LIBRARY_PATH"), origin), name,
                       object) ||
           try_folders(walk, split_folders(arena, by->dynamic.runpath, origin), name, object) ||
           try_loader_cache(walk, name, object) ||
           try_folders(walk, split_folders(arena, SYSTEM_FOLDERS, origin), name, object) ||
           try_file(walk, needed_find(name, walk->roots, arena), object);
}

static void enqueue(struct walk *walk, struct object object, struct strings inherited) {
    const char *own = object.dynamic.runpath ? NULL : object.dynamic.rpath;
    object.rpath = strings_concat(
        walk->arena, split_folders(walk->arena, own, path_dir(walk->arena, object.path)),
        inherited);
    ARRAY_PUSH(walk->objects, object);
}

bool closure_find(const char *module, struct strings roots, struct arena *arena,
                  struct map *found) {
    struct object object = {.path = module};
    if (!dynamic_read(module, arena, &object.dynamic))
        return false;
    struct walk walk = {.arena = arena, .roots = roots, .machine = object.dynamic.machine};
    enqueue(&walk, object, (struct strings){0});
    for (size_t i = 0; i < walk.objects.count; i++) {
        const struct object by = walk.objects.items[i];
        for (size_t n = 0; n < by.dynamic.needed.count; n++) {
            const char *name = by.dynamic.needed.items[n];
            if (is_left_out(name) || map_has_text(found, name))
                continue;
            struct map_entry *entry = map_put(found, name, strlen(name));
            if (locate(&walk, &by, name, &object)) {
                entry->value = (void *)object.path;
                enqueue(&walk, object, by.rpath);
            }
        }
    }
    free(walk.objects.items);
    return true;
}
