#include "cache/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "cache/file_digest.h"

enum { LARGE_BYTES = 512 * 1024 };

bool snapshot_may_pass(int code) {
    return code && code != ENOENT && code != ENOTDIR && code != EACCES && code != ELOOP &&
           code != ENAMETOOLONG;
}

static bool is_large_binary(const struct source_file *file) {
    char magic[8] = "";
    int fd = file->status.st_size > LARGE_BYTES ? open(file->path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool is_read = read(fd, magic, sizeof magic - 1) > 0;
    close(fd);
    return is_read && (text_starts_with(magic, "\177ELF") || text_starts_with(magic, "!<arch>"));
}

static void read_regular(struct source_file *file, const char *notes_dir, struct error *error) {
    size_t damaged = 0;
    if (is_large_binary(file))
        file->present = file_digest(file->path, notes_dir, &file->digest, &damaged, error);
    else if ((file->present = file_read(file->path, SOURCE_LIMIT_BYTES, &file->text, error)))
        file->digest = digest_of(file->text.data, file->text.size);
    text_mend_line_ends(file->text.data, file->text.size);
}

static void load(struct source_file *file, const char *notes_dir) {
    struct error error = {0};
    /* fstatat, because the worker replaces stat with one that asks a snapshot. */
    if (fstatat(AT_FDCWD, file->path, &file->status, 0) != 0)
        error.code = errno;
    else if (S_ISREG(file->status.st_mode))
        read_regular(file, notes_dir, &error);
    if (!file->present && snapshot_may_pass(error.code))
        file->trouble = error.code;
}

const struct source_file *snapshot_get(struct snapshot *snapshot, const char *path) {
    struct map_entry *entry = map_put(&snapshot->files, path, strlen(path));
    if (!entry->value) {
        struct source_file *file = arena_alloc(&snapshot->arena, 1, sizeof *file);
        file->path = entry->key;
        load(file, snapshot->notes_dir);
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
