/* Preloaded into nvcc, the host compiler and all that they start, to note each file that they look
 * for. A dependency file would lack the places that were tried in vain, the linker's inputs and the
 * programs themselves. */
#include "compilers/observer/file_tracer/file_tracer.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This library replaces getenv, readlink and fstatat, so its own code goes past them. */
static char *find_variable(const char *name) {
    size_t size = strlen(name);
    for (char **at = environ; at && *at; at++)
        if (strncmp(*at, name, size) == 0 && (*at)[size] == '=')
            return *at + size + 1;
    return NULL;
}

static bool find_status(int folder_fd, const char *path, struct stat *status) {
    return syscall(SYS_newfstatat, folder_fd, path, status, 0) == 0;
}

/* Another library's constructor may open a file before this one's has run. */
struct journal *get_journal(void) {
    static struct journal *journal;
    const char *path = journal ? NULL : find_variable(JOURNAL_VARIABLE);
    if (!path)
        return journal;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    void *memory = mmap(NULL, sizeof *journal, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        abort(); /* a compile that is not seen whole must not be kept */
    close(fd);
    return journal = memory;
}

static bool is_detailed(void) {
    return get_journal() && get_journal()->is_detailed;
}

/* Turns a path inside the overlay into the one that the compiler believes in. */
static char *leave_overlay(char *path) {
    size_t size = path && get_journal() ? strlen(get_journal()->overlay) : 0;
    if (!size || strncmp(path, get_journal()->overlay, size) != 0)
        return path;
    const char *rest = path[size] ? path + size : "/";
    return memmove(path, rest, strlen(rest) + 1);
}

static void name_folder(int folder_fd, char folder[PATH_MAX]) {
    char link[40] = "/proc/self/cwd";
    if (folder_fd != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder_fd);
    ssize_t size = syscall(SYS_readlinkat, AT_FDCWD, link, folder, PATH_MAX - 1);
    folder[size < 0 ? 0 : size] = '\0';
    leave_overlay(folder);
}

static const char *enter_overlay(int folder_fd, const char *path, char room[2 * PATH_MAX]) {
    int saved = errno;
    struct journal *journal = get_journal();
    if (journal && *journal->overlay && path && *path) {
        char folder[PATH_MAX] = "";
        if (*path != '/')
            name_folder(folder_fd, folder);
        path = overlay_path(journal->overlay, folder, path, room);
    }
    errno = saved;
    return path;
}

static void append(int folder_fd, const char *path, enum sight sight, int trouble,
                   const struct stat *status) {
    struct journal *journal = get_journal();
    char folder[PATH_MAX];
    if (!journal || !path || !*path)
        return;
    folder[0] = '\0';
    if (*path != '/' && sight != SIGHT_VARIABLE && sight != SIGHT_OPTION)
        name_folder(folder_fd, folder);
    journal_add(journal, path, folder, sight, trouble, status);
}

static void note_open(int folder_fd, const char *path, int fd) {
    int saved = errno;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        append(folder_fd, path, SIGHT_OPENED, errno, NULL);
    else if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        append(folder_fd, path, SIGHT_OPENED, 0, &status);
    else if (S_ISFIFO(status.st_mode) && is_detailed())
        append(folder_fd, path, SIGHT_OPENED, ESPIPE, NULL);
    errno = saved;
}

/* `used` is the path that the call was given in place of `path`. */
static void note_question(int folder_fd, const char *path, const char *used, bool succeeded,
                          bool notes_folders) {
    int saved = errno;
    struct stat status;
    if (!succeeded || !find_status(folder_fd, used, &status))
        append(folder_fd, path, SIGHT_ASKED, errno, NULL);
    else if (notes_folders || !S_ISDIR(status.st_mode))
        append(folder_fd, path, SIGHT_ASKED, 0, &status);
    errno = saved;
}

static void note_detail(int folder_fd, const char *text, enum sight sight) {
    int saved = errno;
    if (is_detailed())
        append(folder_fd, text, sight, 0, NULL);
    errno = saved;
}

static void note_program(const char *path) {
    struct stat status;
    if (path && find_status(AT_FDCWD, path, &status))
        append(AT_FDCWD, path, SIGHT_RAN, 0, &status);
}

static int note_loaded(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    if (strchr(info->dlpi_name, '/'))
        note_program(info->dlpi_name);
    return 0;
}

/* Again at the end, for what it has loaded since. */
__attribute__((constructor, destructor)) static void note_process(void) {
    int saved = errno;
    note_program((const char *)getauxval(AT_EXECFN)); /* NOLINT(performance-no-int-to-ptr) */
    dl_iterate_phdr(note_loaded, NULL);
    errno = saved;
}

/* GCC's driver reads option files itself, and tells its children all its options in a variable.
 * clang's takes more options from one. */
__attribute__((constructor)) static void note_options(int argc, char **argv) {
    int saved = errno;
    const char *gcc = find_variable("COLLECT_GCC_OPTIONS");
    const char *clang = find_variable("CCC_OVERRIDE_OPTIONS");
    unsigned uses = native_uses(gcc ? gcc : "") | native_uses(clang ? clang : "");
    for (int i = 1; i < argc; i++) {
        uses |= native_uses(argv[i]);
        if (*argv[i] == '-')
            note_detail(AT_FDCWD, argv[i], SIGHT_OPTION);
    }
    if (uses && get_journal())
        get_journal()->native_uses |= uses;
    errno = saved;
}

/* Begins a function that takes the place of libc's, which it can call as `next`. The C name
 * differs, so that libc's headers have no say in it. */
#define REPLACE(type, name, ...)                                                                   \
    type spy_##name(__VA_ARGS__) __asm__(#name);                                                   \
    type spy_##name(__VA_ARGS__) {                                                                 \
        static type (*next)(__VA_ARGS__); /* NOLINT(bugprone-macro-parentheses) */                 \
        if (!next)                                                                                 \
            *(void **)&next = dlsym(RTLD_NEXT, #name);

#define FINISH_OPEN(folder_fd, ...)                                                                \
    char room[2 * PATH_MAX];                                                                       \
    bool reads = (flags & O_ACCMODE) == O_RDONLY;                                                  \
    const char *used = reads ? enter_overlay(folder_fd, path, room) : path;                        \
    int fd = next(__VA_ARGS__);                                                                    \
    if (reads)                                                                                     \
        note_open(folder_fd, path, fd);                                                            \
    else if (fd >= 0)                                                                              \
        note_detail(folder_fd, path, SIGHT_WROTE);                                                 \
    return fd;                                                                                     \
    }

#define TAKE_MODE                                                                                  \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    int mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, int) : 0;                              \
    va_end(rest);

#define OPEN(name)                                                                                 \
    REPLACE(int, name, const char *path, int flags, ...)                                           \
    TAKE_MODE FINISH_OPEN(AT_FDCWD, used, flags, mode)
#define OPEN_AT(name)                                                                              \
    REPLACE(int, name, int folder_fd, const char *path, int flags, ...)                            \
    TAKE_MODE FINISH_OPEN(folder_fd, folder_fd, used, flags, mode)
#define OPEN_CHECKED(name)                                                                         \
    REPLACE(int, name, const char *path, int flags) FINISH_OPEN(AT_FDCWD, used, flags)

#define OPEN_STREAM(name)                                                                          \
    REPLACE(FILE *, name, const char *path, const char *mode)                                      \
    char room[2 * PATH_MAX];                                                                       \
    FILE *stream = next(*mode == 'r' ? enter_overlay(AT_FDCWD, path, room) : path, mode);          \
    if (*mode == 'r')                                                                              \
        note_open(AT_FDCWD, path, stream ? fileno(stream) : -1);                                   \
    else if (stream)                                                                               \
        note_detail(AT_FDCWD, path, SIGHT_WROTE);                                                  \
    return stream;                                                                                 \
    }

#define QUESTION(name, folder_fd, notes_folders, arguments, ...)                                   \
    REPLACE(int, name, __VA_ARGS__)                                                                \
    char room[2 * PATH_MAX];                                                                       \
    const char *used = enter_overlay(folder_fd, path, room);                                       \
    int result = next arguments; /* NOLINT(bugprone-macro-parentheses) */                          \
    note_question(folder_fd, path, used, result != -1, notes_folders);                             \
    return result;                                                                                 \
    }
#define ASK(name, ...) QUESTION(name, AT_FDCWD, true, __VA_ARGS__)
/* Programs use these calls to walk along a path, so a folder that they find is not a search folder.
 */
#define WALK(name, ...) QUESTION(name, AT_FDCWD, false, __VA_ARGS__)
#define WALK_AT(name, ...) QUESTION(name, at, false, __VA_ARGS__)

#define RESOLVE(name, arguments, ...)                                                              \
    REPLACE(char *, name, __VA_ARGS__)                                                             \
    char room[2 * PATH_MAX];                                                                       \
    const char *used = enter_overlay(AT_FDCWD, path, room);                                        \
    char *result = next arguments; /* NOLINT(bugprone-macro-parentheses) */                        \
    note_question(AT_FDCWD, path, used, result != NULL, true);                                     \
    return leave_overlay(result);                                                                  \
    }

#define NAME_FOLDER(name, arguments, ...)                                                          \
    REPLACE(char *, name, __VA_ARGS__)                                                             \
    return leave_overlay(next arguments); /* NOLINT(bugprone-macro-parentheses) */                 \
    }

#define LIST(name)                                                                                 \
    REPLACE(void *, name, const char *path)                                                        \
    char room[2 * PATH_MAX];                                                                       \
    const char *used = enter_overlay(AT_FDCWD, path, room);                                        \
    void *folder = next(used);                                                                     \
    if (folder)                                                                                    \
        note_detail(AT_FDCWD, path, SIGHT_LISTED);                                                 \
    else                                                                                           \
        note_question(AT_FDCWD, path, used, false, false);                                         \
    return folder;                                                                                 \
    }

#define FOLLOW(name, arguments, ...)                                                               \
    REPLACE(ssize_t, name, __VA_ARGS__)                                                            \
    ssize_t result = next arguments; /* NOLINT(bugprone-macro-parentheses) */                      \
    if (result >= 0)                                                                               \
        note_detail(AT_FDCWD, path, SIGHT_FOLLOWED);                                               \
    return result;                                                                                 \
    }

/* The file that gets another name counts as written too, since nothing has been seen to read it. */
#define NAME_ANEW(name, from_fd, to_fd, arguments, ...)                                            \
    REPLACE(int, name, __VA_ARGS__)                                                                \
    int result = next arguments; /* NOLINT(bugprone-macro-parentheses) */                          \
    if (result == 0) {                                                                             \
        note_detail(from_fd, from, SIGHT_WROTE);                                                   \
        note_detail(to_fd, to, SIGHT_WROTE);                                                       \
    }                                                                                              \
    return result;                                                                                 \
    }
#define NAME(name) NAME_ANEW(name, AT_FDCWD, AT_FDCWD, (from, to), const char *from, const char *to)
#define NAME_AT(name)                                                                              \
    NAME_ANEW(name, a, b, (a, from, b, to, flags), int a, const char *from, int b, const char *to, \
              int flags)

#define READ_VARIABLE(name)                                                                        \
    REPLACE(char *, name, const char *variable)                                                    \
    note_detail(AT_FDCWD, variable, SIGHT_VARIABLE);                                               \
    return next(variable);                                                                         \
    }

static bool is_kept(const char *path) {
    const char *suffix = strrchr(path, '.'), *scratch = find_variable("TMPDIR");
    return suffix && strcmp(suffix, ".ii") == 0 && scratch &&
           strncmp(path, scratch, strlen(scratch)) == 0 && is_detailed();
}

#define REMOVE(name)                                                                               \
    REPLACE(int, name, const char *path)                                                           \
    return is_kept(path) ? 0 : next(path);                                                         \
    }

/* clang-format off */
OPEN(open)
OPEN(open64)
OPEN_AT(openat)
OPEN_AT(openat64)
OPEN_CHECKED(__open_2)
OPEN_CHECKED(__open64_2)
OPEN_STREAM(fopen)
OPEN_STREAM(fopen64)
ASK(access, (used, mode), const char *path, int mode)
ASK(stat, (used, status), const char *path, void *status)
ASK(stat64, (used, status), const char *path, void *status)
ASK(__xstat, (version, used, status), int version, const char *path, void *status)
ASK(__xstat64, (version, used, status), int version, const char *path, void *status)
WALK(lstat, (used, status), const char *path, void *status)
WALK(lstat64, (used, status), const char *path, void *status)
WALK(__lxstat, (version, used, status), int version, const char *path, void *status)
WALK(__lxstat64, (version, used, status), int version, const char *path, void *status)
WALK_AT(faccessat, (at, used, mode, flags), int at, const char *path, int mode, int flags)
WALK_AT(fstatat, (at, used, status, flags), int at, const char *path, void *status, int flags)
WALK_AT(fstatat64, (at, used, status, flags), int at, const char *path, void *status, int flags)
WALK_AT(__fxstatat, (version, at, used, status, flags),
        int version, int at, const char *path, void *status, int flags)
WALK_AT(__fxstatat64, (version, at, used, status, flags),
        int version, int at, const char *path, void *status, int flags)
WALK_AT(statx, (at, used, flags, mask, status),
        int at, const char *path, int flags, unsigned mask, void *status)
/* GCC opens a system header by the name that its links lead to. */
RESOLVE(realpath, (used, real), const char *path, char *real)
RESOLVE(__realpath_chk, (used, real, size), const char *path, char *real, size_t size)
RESOLVE(canonicalize_file_name, (used), const char *path)
NAME_FOLDER(getcwd, (folder, size), char *folder, size_t size)
NAME_FOLDER(__getcwd_chk, (folder, size, room), char *folder, size_t size, size_t room)
FOLLOW(readlink, (path, target, size), const char *path, char *target, size_t size)
FOLLOW(__readlink_chk, (path, target, size, room),
       const char *path, char *target, size_t size, size_t room)
NAME(rename)
NAME(link)
NAME(symlink)
NAME_AT(renameat2)
NAME_AT(linkat)
NAME_ANEW(renameat, a, b, (a, from, b, to), int a, const char *from, int b, const char *to)
NAME_ANEW(symlinkat, at, at, (from, at, to), const char *from, int at, const char *to)
LIST(opendir)
READ_VARIABLE(getenv)
READ_VARIABLE(secure_getenv)
REMOVE(unlink)
REMOVE(remove)
