/* What the file tracer notes of each file that a compiler's processes look for. They all append
 * to one journal in shared memory, which costs them no system call. */
#ifndef COMPILERS_OBSERVER_SIGHTING_H
#define COMPILERS_OBSERVER_SIGHTING_H

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define JOURNAL_VARIABLE "KFARM_JOURNAL"
enum { JOURNAL_BYTES = 64 * 1024 * 1024 };

/* Any write to a file, and any other file in its place, changes this. */
struct stamp {
    int64_t inode, size, modified_ns, changed_ns;
};

static inline struct stamp stamp_of(const struct stat *status) {
    return (struct stamp){(int64_t)status->st_ino, status->st_size,
                          status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec,
                          status->st_ctim.tv_sec * 1000000000 + status->st_ctim.tv_nsec};
}

enum sight {
    SIGHT_ASKED,  /* by name only */
    SIGHT_OPENED, /* to be read */
    SIGHT_RAN,    /* a program or one of its libraries */
    /* The rest are only in a detailed journal. */
    SIGHT_LISTED,   /* a folder whose names were read */
    SIGHT_WROTE,    /* opened to be written, renamed or linked */
    SIGHT_VARIABLE, /* the text is the name of an environment variable */
    SIGHT_OPTION,   /* the text is an option that a process was started with */
    SIGHT_FOLLOWED, /* a link whose target was read */
};

struct sighting {
    atomic_uint size;       /* with the text and padding; written last */
    int32_t sight, trouble; /* `trouble` is the errno, or 0 */
    struct stamp stamp;     /* unless there was trouble */
    char text[]; /* the path, a NUL, the folder that a relative path starts from, a NUL */
};

struct journal {
    _Atomic uint64_t used;        /* beyond the room that there is, once it has overflowed */
    _Atomic uint64_t native_uses; /* those of every process's options */
    /* Its owner sets these three before the compiler starts. A detailed journal also keeps
     * nvcc from removing its preprocessed sources. For `overlay`, see overlay_path. */
    uint64_t is_detailed, wants_huge_pages;
    char overlay[PATH_MAX];
    char sightings[JOURNAL_BYTES - 4 * sizeof(uint64_t) - PATH_MAX];
};

/* An overlay is a folder whose files a compiler sees as if they lay under "/", so that a recorded
 * source is compiled under its own path. This returns the path that is to be used for `path`,
 * which starts from `folder` if it is relative. The result points into `room`. */
static inline const char *overlay_path(const char *overlay, const char *folder, const char *path,
                                       char room[2 * PATH_MAX]) {
    bool is_relative = *path != '/';
    struct stat status;
    if (snprintf(room, 2 * (size_t)PATH_MAX, "%s%s%s%s", overlay, is_relative ? folder : "",
                 is_relative ? "/" : "", path) >= 2 * PATH_MAX)
        return path;
    const char *real = room + strlen(overlay);
    bool is_covered =
        syscall(SYS_newfstatat, AT_FDCWD, room, &status, 0) == 0 &&
        (S_ISREG(status.st_mode) || syscall(SYS_newfstatat, AT_FDCWD, real, &status, 0) != 0);
    return is_covered ? room : real;
}

enum { NATIVE_TUNING = 1, NATIVE_INSTRUCTIONS = 2 };

/* The ways in which the options make the code depend on the CPU that compiles it, as bits. */
static inline unsigned native_uses(const char *options) {
    bool has_instructions = strstr(options, "-march=native") || strstr(options, "-mcpu=native");
    return (has_instructions ? NATIVE_INSTRUCTIONS : 0) |
           (strstr(options, "-mtune=native") ? NATIVE_TUNING : 0);
}

/* `status` is null if there was trouble. */
static inline void journal_add(struct journal *journal, const char *path, const char *folder,
                               enum sight sight, int trouble, const struct stat *status) {
    size_t path_size = strlen(path) + 1, folder_size = strlen(folder) + 1;
    size_t size = (sizeof(struct sighting) + path_size + folder_size + 7) / 8 * 8;
    uint64_t at = atomic_fetch_add(&journal->used, size);
    if (at + size > sizeof journal->sightings)
        return;
    struct sighting *sighting = (struct sighting *)(journal->sightings + at);
    sighting->sight = sight;
    sighting->trouble = trouble;
    if (status)
        sighting->stamp = stamp_of(status);
    memcpy(sighting->text, path, path_size);
    memcpy(sighting->text + path_size, folder, folder_size);
    sighting->size = size;
}

#endif
