#include "driver/needed.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"

/* Bounds the search where a file of the right name does not satisfy the loader. */
enum { MOST_NEEDED = 32 };

static const char *const places[] = {
    "lib64", "targets/*/lib", "lib", "", "nvidia/*/lib", "lib*/python3*/*-packages/nvidia/*/lib"};

struct search {
    struct arena arena;
    struct strings roots;
    int loaded;
};

static const char *find_at(struct arena *arena, const char *dir, struct strings pattern,
                           const char *name) {
    if (!pattern.count) {
        const char *path = path_join(arena, dir, name);
        return file_is_regular(path) ? path : NULL;
    }
    struct strings names = dir_list(arena, dir), rest = {pattern.items + 1, pattern.count - 1};
    const char *found = NULL;
    for (size_t i = 0; i < names.count && !found; i++)
        if (fnmatch(pattern.items[0], names.items[i], 0) == 0)
            found = find_at(arena, path_join(arena, dir, names.items[i]), rest, name);
    return found;
}

static const char *find_under(struct arena *arena, const char *root, const char *name) {
    const char *found = NULL;
    /* Code is never taken from wherever the program happens to be run. */
    for (size_t i = 0; root && *root == '/' && i < COUNT_OF(places) && !found; i++)
        found = find_at(arena, root, text_split(arena, places[i], "/"), name);
    return found;
}

static const char *find_among(struct arena *arena, struct strings roots, const char *name) {
    const char *found = NULL;
    for (size_t i = 0; i < roots.count && !found; i++)
        found = find_under(arena, roots.items[i], name);
    return found;
}

/* PREFIX, for the first PREFIX/bin/program on PATH. */
static const char *prefix_of(struct arena *arena, const char *program) {
    struct strings dirs = text_split(arena, getenv("PATH"), ":");
    for (size_t i = 0; i < dirs.count; i++)
        if (file_is_regular(path_join(arena, dirs.items[i], program)))
            return path_dir(arena, path_dir(arena, path_join(arena, dirs.items[i], program)));
    return NULL;
}

const char *needed_find(const char *name, struct strings roots, struct arena *arena) {
    const char *home = getenv("HOME");
    const char *usual[] = {getenv("KFARM_CUDA_HOME"),
                           getenv("CUDA_HOME"),
                           getenv("CUDA_PATH"),
                           getenv("VIRTUAL_ENV"),
                           getenv("CONDA_PREFIX"),
                           prefix_of(arena, "nvcc"),
                           "/usr/local/cuda",
                           "/opt/cuda",
                           home ? path_join(arena, home, ".local") : NULL,
                           prefix_of(arena, "python3"),
                           "/usr/local"};
    const char *found = find_among(arena, roots, name);
    return found ? found : find_among(arena, (struct strings){usual, COUNT_OF(usual)}, name);
}

/* The loader goes first, so that a library's own search path and LD_LIBRARY_PATH count. It begins
 * its complaint with the bare name of what it cannot find, and is then content with a library of
 * that name that is loaded already. */
static void *open_whole(struct search *search, const char *path, struct error *error) {
    for (;;) {
        void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        if (handle)
            return handle;
        const char *why = arena_strdup(&search->arena, dlerror());
        const char *name = arena_copy(&search->arena, why, strcspn(why, ":"));
        if (strchr(name, '/') || ++search->loaded > MOST_NEEDED) {
            const char *undefined = strstr(why, "undefined symbol");
            error_format(error, undefined ? ERROR_FAILED : ERROR_MACHINE, "%s",
                         undefined ? undefined : why);
            return NULL;
        }
        const char *found = needed_find(name, search->roots, &search->arena);
        if (!found)
            error_format(error, ERROR_MACHINE,
                         "it needs %s, which is not on LD_LIBRARY_PATH, in a CUDA toolkit or among "
                         "NVIDIA's Python packages",
                         name);
        if (!found || !open_whole(search, found, error))
            return NULL;
    }
}

void *needed_open(const char *path, struct strings roots, struct error *error) {
    struct search search = {.roots = roots};
    void *handle = open_whole(&search, path, error);
    arena_free(&search.arena);
    return handle;
}
