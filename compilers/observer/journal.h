/* Puts a compiler under the file tracer, and reads what that saw. Modules and kfarm-cc share it. */
#ifndef COMPILERS_OBSERVER_JOURNAL_H
#define COMPILERS_OBSERVER_JOURNAL_H

#include "base/words.h"
#include "compilers/observer/sighting.h"

/* An empty journal and its descriptor, or null. */
struct journal *journal_open(int *fd, struct error *error);
/* Adds the two variables that make a child process write to the journal. `preloaded` is the
 * LD_PRELOAD that the child should have besides, or null. */
void journal_add_variables(struct words *environment, int fd, const char *preloaded);
/* Start with `*at` 0. Null at the end, and where a process was killed as it wrote. */
const struct sighting *journal_next(const struct journal *journal, uint64_t *at);
/* Accepts a null journal. */
void journal_close(struct journal *journal, int fd);

/* Whether the errno says that nothing has the path. */
bool sighting_is_absence(int trouble);
/* Whether the path is the kernel's own. One that only passes through the kernel's folders leads to
 * an input like any other. */
bool sighting_is_kernels(const char *path, enum sight sight);
/* The native_uses of a file that was read, if it holds options. clang reads such a file without
 * starting another process, so the tracer does not see its words. */
unsigned sighting_native_uses(const char *text);

#endif
