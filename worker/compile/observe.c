#include "worker/compile/observe.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"

/* Every thread is observed, as nothing says on which one NVRTC reads. */
static _Atomic(struct observation *) current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void observe_begin(struct observation *observation) {
    current = observation;
}

void observe_end(void) {
    pthread_mutex_lock(&lock);
    current = NULL;
    pthread_mutex_unlock(&lock);
}

static bool is_input(const struct observation *observation, const char *path) {
    const char *rest;
    return !search_is_under(path, "/proc", &rest) && !search_is_under(path, "/sys", &rest) &&
           !(observation->own_dir && search_is_under(path, observation->own_dir, &rest));
}

/* With the lock held, unless it is null. */
static struct observation *enter(const char *path) {
    if (!current)
        return NULL;
    pthread_mutex_lock(&lock);
    struct observation *observation = current;
    if (observation && is_input(observation, path))
        return observation;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static const struct source_file *file_at(const struct observation *observation, const char *path) {
    const struct search *search = observation->shield->search;
    return snapshot_get_in(search->snapshot, search->program->dir, path);
}

/* NVRTC asks for the stream's descriptor, so fmemopen will not do. */
static FILE *stream_of(struct observation *observation, const struct buf *text) {
    int fd = memfd_create("header", MFD_CLOEXEC);
    FILE *stream = NULL;
    if (fd >= 0 && file_write_all(fd, text->data, text->size) && lseek(fd, 0, SEEK_SET) == 0)
        stream = fdopen(fd, "r");
    if (!stream)
        observation->trouble = errno;
    if (!stream && fd >= 0)
        close(fd);
    return stream;
}

static FILE *serve(struct observation *observation, const char *path, struct buf *made) {
    if (shield_header(observation->shield, path, made))
        return stream_of(observation, made);
    const struct source_file *file = file_at(observation, path);
    map_add_text(observation->paths, file->path);
    if (file->trouble)
        observation->trouble = file->trouble;
    if (!file->present)
        return NULL;
    if (search_is_toolkit(observation->shield->search, file->path))
        return stream_of(observation, &file->text);
    struct arena arena = {0};
    shield_rewrite(observation->shield, path_dir(&arena, file->path),
                   (struct bytes){file->text.data, file->text.size}, observation->paths, made);
    arena_free(&arena);
    return stream_of(observation, made);
}

bool observe_fopen(const char *path, const char *mode, FILE **stream) {
    struct observation *observation = current && mode[0] == 'r' ? enter(path) : NULL;
    if (!observation)
        return false;
    struct buf made = {0};
    *stream = serve(observation, path, &made);
    buf_free(&made);
    pthread_mutex_unlock(&lock);
    if (!*stream)
        errno = ENOENT;
    return true;
}

/* NVRTC tells files apart by inode, for #pragma once, and refuses those that are not regular. */
static bool describe(const struct observation *observation, const char *path, struct stat *status) {
    if (text_starts_with(path, SHIELD_DIR)) {
        *status = (struct stat){.st_mode = S_IFREG | 0444, .st_nlink = 1};
        memcpy(&status->st_ino, digest_of(path, strlen(path)).bytes, sizeof status->st_ino);
        return true;
    }
    const struct source_file *file = file_at(observation, path);
    *status = file->status;
    return file->present || S_ISDIR(status->st_mode);
}

bool observe_stat(const char *path, struct stat *status, int *result) {
    const struct observation *observation = enter(path);
    if (!observation)
        return false;
    *result = describe(observation, path, status) ? 0 : -1;
    pthread_mutex_unlock(&lock);
    if (*result)
        errno = ENOENT;
    return true;
}
