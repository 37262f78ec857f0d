#include "compilers/observer/journal.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/mman.h>

#include "base/file.h"

__asm__(".pushsection .rodata\n"
        "tracer_begin: .incbin \"file_tracer.so\"\n"
        "tracer_end:\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char tracer_begin[], tracer_end[];

/* In memory, so that it also loads where the temporary folder is noexec. */
static int get_tracer(void) {
    static int fd = -1;
    if (fd < 0 && (fd = memfd_create("kfarm-tracer", MFD_CLOEXEC)) >= 0 &&
        !file_write_all(fd, tracer_begin, (uintptr_t)tracer_end - (uintptr_t)tracer_begin)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

struct journal *journal_open(int *fd, struct error *error) {
    void *memory = MAP_FAILED;
    *fd = memfd_create("kfarm-journal", MFD_CLOEXEC);
    if (*fd >= 0 && get_tracer() >= 0 && ftruncate(*fd, JOURNAL_BYTES) == 0)
        memory = mmap(NULL, JOURNAL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    error_format_errno(error, ERROR_MACHINE, "cannot share memory with the compiler");
    if (*fd >= 0)
        close(*fd);
    return NULL;
}

void journal_add_variables(struct words *environment, int fd, const char *preloaded) {
    char self[32] = ""; /* its id as /proc has it, which a container's getpid may not be */
    if (readlink("/proc/self", self, sizeof self - 1) < 0)
        self[0] = '\0';
    words_printf(environment, "LD_PRELOAD=%s%s/proc/%s/fd/%d", preloaded ? preloaded : "",
                 preloaded ? ":" : "", self, get_tracer());
    words_printf(environment, JOURNAL_VARIABLE "=/proc/%s/fd/%d", self, fd);
}

const struct sighting *journal_next(const struct journal *journal, uint64_t *at) {
    if (*at >= journal->used || journal->used > sizeof journal->sightings)
        return NULL;
    const struct sighting *sighting = (const struct sighting *)(journal->sightings + *at);
    *at += sighting->size;
    return sighting->size ? sighting : NULL;
}

void journal_close(struct journal *journal, int fd) {
    if (!journal)
        return;
    munmap(journal, JOURNAL_BYTES);
    close(fd);
}

bool sighting_is_absence(int trouble) {
    return trouble == ENOENT || trouble == ENOTDIR;
}

bool sighting_is_kernels(const char *path, enum sight sight) {
    static const char *const WAYS_OUT[] = {"*/../*",         "/proc/*/cwd/*", "/proc/*/root/*",
                                           "/proc/*/fd/*/*", "/dev/fd/*/*",   "/dev/shm/*"};
    if (!text_starts_with(path, "/proc/") && !text_starts_with(path, "/sys/") &&
        !text_starts_with(path, "/dev/"))
        return false;
    for (size_t i = 0; i < COUNT_OF(WAYS_OUT); i++)
        if (fnmatch(WAYS_OUT[i], path, 0) == 0)
            return false;
    return sight != SIGHT_OPENED || fnmatch("/proc/[0-9]*/fd/*", path, 0) != 0;
}

/* Unlike a source, an option file begins with an option or with another such file. One of clang's
 * may have comments first. */
unsigned sighting_native_uses(const char *text) {
    while (*(text += strspn(text, " \t\r\n'\"")) == '#')
        text += strcspn(text, "\n");
    return *text == '-' || *text == '@' ? native_uses(text) : 0;
}
