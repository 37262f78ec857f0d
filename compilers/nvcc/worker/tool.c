#include "compilers/nvcc/worker/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "compilers/nvcc/flags.h"
#include "compilers/observer/run.h"
#include "serving/handler.h"

enum { OUTPUT_LIMIT_BYTES = 1024 * 1024 };

static bool make_folder(struct tool_runs *runs, struct arena *arena, struct error *error) {
    const char *scratch = worker_scratch(error);
    char real[PATH_MAX];
    if (!scratch)
        return false;
    if (!realpath(scratch, real))
        return error_errno(error, ERROR_MACHINE, "cannot use the temporary folder %s", scratch);
    if (!flag_is_plain(real) || strchr(real, ','))
        return error_set(error, ERROR_MACHINE,
                         "nvcc would hand the temporary folder %s to a shell; set TMPDIR to a path "
                         "of letters, digits and _-+=.:/@%%",
                         path_dir(arena, real));
    char *dir = arena_printf(arena, "%s/job-XXXXXX", real);
    runs->dir = mkdtemp(dir);
    return runs->dir || error_errno(error, ERROR_MACHINE, "cannot create a folder in %s", real);
}

bool tool_begin(struct tool_runs *runs, struct arena *arena, struct error *error) {
    *runs = (struct tool_runs){.began_seconds = time(NULL)};
    runs->journal = journal_open(&runs->journal_fd, error);
    if (runs->journal) /* the pool budgets the memory that they add */
        runs->journal->wants_huge_pages = true;
    return runs->journal && make_folder(runs, arena, error);
}

/* Nothing else of the user's environment reaches a compiler, so nothing else can change a build.
 * Messages are in English, in which they are told apart. */
bool tool_run(struct tool_runs *runs, const struct words *command, const char *cwd,
              const struct toolchain *toolchain, struct error *error) {
    static const char *const ENGLISH = "LC_ALL=C";
    struct observed_run run = {.program = command->items[0],
                               .command = command,
                               .environment = strings_concat(command->arena, toolchain->environment,
                                                             (struct strings){&ENGLISH, 1}),
                               .folder = cwd,
                               .scratch = runs->dir,
                               .journal_fd = runs->journal_fd,
                               .out = &runs->output,
                               .err = &runs->output,
                               .limit_bytes = OUTPUT_LIMIT_BYTES};
    bool ok = observer_run(&run, error);
    runs->status = run.status;
    if (run.peak_bytes > runs->peak_bytes)
        runs->peak_bytes = run.peak_bytes;
    return ok;
}

const char *tool_file(const struct tool_runs *runs, const char *name, struct bytes content,
                      struct arena *arena, struct error *error) {
    const char *path = path_join(arena, runs->dir, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool ok = fd >= 0 && file_write_all(fd, content.data, content.size);
    if (fd >= 0 && close(fd) != 0)
        ok = false;
    if (!ok)
        error_format_errno(error, ERROR_MACHINE, "cannot write %s", path);
    return ok ? path : NULL;
}

bool tool_ask(const struct tool_runs *runs, const char *path) {
    struct stat status;
    bool is_there = fstatat(AT_FDCWD, path, &status, 0) == 0;
    journal_add(runs->journal, path, "", SIGHT_ASKED, is_there ? 0 : errno,
                is_there ? &status : NULL);
    return is_there;
}

void tool_end(struct tool_runs *runs) {
    if (runs->dir)
        dir_remove_all(runs->dir);
    journal_close(runs->journal, runs->journal_fd);
    buf_free(&runs->output);
}
