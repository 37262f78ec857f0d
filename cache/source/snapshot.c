#include "cache/source/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/file.h"

static void load(struct source_file *file) {
    struct error error = {0};
    /* fstatat, because the worker replaces stat with one that asks a snapshot. */
    if (fstatat(AT_FDCWD, file->path, &file->status, 0) != 0)
        error.code = errno;
    else if (S_ISREG(file->status.st_mode))
        file->present = file_read(file->path, SOURCE_LIMIT_BYTES, &file->text, &error);
    if (file->present)
        file->digest = digest_of(file->text.data, file->text.size);
    else if (error.code != ENOENT && error.code != ENOTDIR && error.code != EACCES &&
             error.code != ELOOP && error.code != ENAMETOOLONG)
        file->trouble = error.code;
}

const struct source_file *snapshot_get(struct snapshot *snapshot, const char *path) {
    struct map_entry *entry = map_put(&snapshot->files, path, strlen(path));
    if (!entry->value) {
        struct source_file *file = arena_alloc(&snapshot->arena, 1, sizeof *file);
        file->path = entry->key;
        load(file);
        entry->value = file;
    }
    return entry->value;
}

const struct source_file *snapshot_get_in(struct snapshot *snapshot, const char *dir,
                                          const char *name) {
    struct arena arena = {0};
    const struct source_file *file = snapshot_get(snapshot, path_join(&arena, dir, name));
    arena_free(&arena);
    return file;
}

void snapshot_free(struct snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->files.entries.count; i++)
        buf_free(&((struct source_file *)snapshot->files.entries.items[i].value)->text);
    map_free(&snapshot->files);
    arena_free(&snapshot->arena);
}
