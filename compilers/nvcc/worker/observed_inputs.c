#include "compilers/nvcc/worker/observed_inputs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#include "base/file.h"

/* Some file systems keep times so coarsely that a second write can leave a stamp as it was. */
enum { COARSEST_TICK_SECONDS = 2 };

struct observed_inputs {
    const struct tool_runs *runs;
    const struct search *search;
    struct arena *arena;
    char real_dir[PATH_MAX];
    struct strings program_folders; /* PATH */
    struct map user, tools, checked;
    struct map programs; /* the names of those that ran */
    struct map folders;  /* that were asked about, as a compiler does of each that it searches */
    enum soundness soundness;
    const char *why;
};

bool observed_inputs_watched(const struct tool_runs *runs) {
    uint64_t at = 0;
    for (const struct sighting *seen; (seen = journal_next(runs->journal, &at));)
        if (seen->sight == SIGHT_OPENED && text_ends_with(seen->text, runs->proof))
            return true;
    return false;
}

static const char *path_of(const struct observed_inputs *observed, const struct sighting *seen) {
    const struct program *program = observed->search->program;
    const char *path = seen->text, *folder = path + strlen(path) + 1;
    if (*path == '/')
        return inputs_resolve_cwd(program->dir, path, observed->arena);
    if (strcmp(folder, observed->real_dir) == 0)
        folder = program->dir;
    return path_join(observed->arena, folder, path);
}

/* Whether the path is a temporary file's, or the kernel's own. */
static bool is_passing(const struct observed_inputs *observed, const char *path,
                       const struct sighting *seen) {
    const char *rest;
    return strcmp(path, observed->runs->dir) == 0 ||
           path_is_under(path, observed->runs->dir, &rest) ||
           sighting_is_kernels(path, seen->sight);
}

/* The set that a path belongs in. A place on PATH that lacks a program belongs in none, unless
 * that program was then found elsewhere and run. */
static struct map *set_for(struct observed_inputs *observed, const char *path,
                           const struct sighting *seen) {
    const struct search *search = observed->search;
    const struct program *program = search->program;
    size_t dir_depth = search_depth_in(path, (struct strings){&program->dir, 1});
    size_t user_depth = search_depth_in(path, program->includes);
    user_depth = user_depth > dir_depth ? user_depth : dir_depth;
    if (seen->sight == SIGHT_RAN ||
        search_depth_in(path, search->toolchain->includes) > user_depth ||
        search_depth_in(path, nvcc_of(search->toolchain)->folders) > user_depth)
        return &observed->tools;
    size_t path_depth = search_depth_in(path, observed->program_folders);
    if (seen->sight == SIGHT_ASKED && path_depth > user_depth && !strchr(path + path_depth, '/'))
        return seen->trouble && !map_has_text(&observed->programs, path + path_depth)
                   ? NULL
                   : &observed->tools;
    return &observed->user;
}

static bool has_stamp(const struct stat *status, const struct stamp *stamp) {
    struct stamp its = stamp_of(status);
    return memcmp(&its, stamp, sizeof its) == 0;
}

/* Whether the file has been as it is from before the snapshot read it until now. */
static bool has_lasted(struct observed_inputs *observed, const struct source_file *file) {
    if (map_has_text(&observed->checked, file->path))
        return true;
    map_add_text(&observed->checked, file->path);
    struct stat now;
    struct stamp then = stamp_of(&file->status);
    if (fstatat(AT_FDCWD, file->path, &now, 0) != 0 || !has_stamp(&now, &then))
        return false;
    if (now.st_ctime < observed->runs->began_seconds - COARSEST_TICK_SECONDS)
        return true;
    struct snapshot again = {0};
    bool is_same = digest_equal(&snapshot_get(&again, file->path)->digest, &file->digest);
    snapshot_free(&again);
    return is_same;
}

static bool agrees(struct observed_inputs *observed, const struct sighting *seen,
                   const struct source_file *file) {
    if (sighting_is_absence(seen->trouble))
        return !file->status.st_mode;
    if (seen->trouble)
        return seen->sight == SIGHT_ASKED || !file->present;
    if (!S_ISREG(file->status.st_mode))
        return (int64_t)file->status.st_ino == seen->stamp.inode;
    return has_stamp(&file->status, &seen->stamp) && has_lasted(observed, file);
}

static void object(struct observed_inputs *observed, enum soundness soundness, const char *path,
                   const char *why) {
    observed->soundness = soundness;
    observed->why = arena_printf(observed->arena, "%s: %s", path, why);
}

static void take_sighting(struct observed_inputs *observed, const struct sighting *seen) {
    const char *path = path_of(observed, seen);
    struct map *set = is_passing(observed, path, seen) ? NULL : set_for(observed, path, seen);
    if (!set)
        return;
    const struct source_file *file = snapshot_get(observed->search->snapshot, path);
    int trouble = snapshot_may_pass(seen->trouble) ? seen->trouble : file->trouble;
    if (trouble)
        object(observed, INPUTS_UNSOUND, path, strerror(trouble));
    else if (!agrees(observed, seen, file))
        object(observed, INPUTS_OUTDATED, path, "it keeps changing while the compiler runs");
    /* A folder counts only where it was taken for a file, which may come to be in its place. */
    if (!S_ISDIR(file->status.st_mode) ||
        (seen->sight == SIGHT_OPENED && !text_ends_with(path, "/")))
        map_add_text(set, path);
    else if (seen->sight == SIGHT_ASKED)
        map_add_text(&observed->folders, path);
    /* A compiler drops a search folder that is missing, and then looks for nothing in it. */
    if (seen->sight == SIGHT_ASKED && sighting_is_absence(seen->trouble) &&
        !text_ends_with(path, "/"))
        map_add_text(set, arena_printf(observed->arena, "%s/", path));
}

static bool names_a_root(const struct program *program, struct bytes text) {
    for (size_t i = 0; text.size && i <= program->includes.count; i++) {
        const char *root = i ? program->includes.items[i - 1] : program->dir;
        size_t size = strlen(root);
        const char *at = text.data, *end = text.data + text.size;
        for (; size > 1 && (at = memmem(at, end - at, root, size)); at++)
            if (at + size == end || !(isalnum((unsigned char)at[size]) || at[size] == '_'))
                return true;
    }
    return false;
}

/* A thin archive names its members, and an object may well name the folder of its source. */
static bool can_name_files(struct buf text) {
    return text.size &&
           (!memchr(text.data, 0, text.size) || text_starts_with(text.data, "!<thin>"));
}

static bool is_spelt(const struct observed_inputs *observed, const char *name) {
    const struct program *program = observed->search->program;
    if (program->kind == ARTIFACT_CUBIN && /* a kernel's source is no file of the list */
        memmem(program->text.data, program->text.size, name, strlen(name)))
        return true;
    for (size_t i = 0; i < observed->user.entries.count; i++) {
        const char *path = observed->user.entries.items[i].key;
        struct buf text = snapshot_get(observed->search->snapshot, path)->text;
        if (can_name_files(text) && memmem(text.data, text.size, name, strlen(name)))
            return true;
    }
    return false;
}

/* Whether the folder has a path that stays as it is when the user's files move. */
static bool is_fixed(const struct program *program, const char *folder) {
    return !search_depth_in(folder, (struct strings){&program->dir, 1}) &&
           strcmp(folder, program->dir) != 0 && !strings_contain(program->includes, folder);
}

/* Whether the compiler may have come to a root from a search folder of the toolchain's or the
 * flags': the root itself, or one above it, as with <project/a.h>. */
static bool is_found_from_outside(const struct observed_inputs *observed, const char *root) {
    if (strings_contain(nvcc_of(observed->search->toolchain)->folders, root))
        return true;
    for (size_t i = 0; i < observed->folders.entries.count; i++) {
        const char *folder = observed->folders.entries.items[i].key, *rest;
        if (is_fixed(observed->search->program, folder) && path_is_under(root, folder, &rest) &&
            *rest && is_spelt(observed, path_join(observed->arena, rest, "")))
            return true;
    }
    return false;
}

/* A copy of such a root does not stand for it. Its files join the toolchain's by their whole path,
 * which a node with no compiler does not compare. */
static void tie_to_toolchain(struct observed_inputs *observed) {
    const struct program *program = observed->search->program;
    for (size_t r = 0; r <= program->includes.count; r++) {
        const char *root = r ? program->includes.items[r - 1] : program->dir, *rest;
        bool is_tied = is_found_from_outside(observed, root);
        for (size_t i = 0; is_tied && i < observed->user.entries.count; i++)
            if (path_is_under(observed->user.entries.items[i].key, root, &rest))
                map_add_text(&observed->tools, observed->user.entries.items[i].key);
    }
}

/* The folder's status if it may be a search folder of the user's. A shell asks about the working
 * folder by its real path, and GCC's driver about folders of its own with a "/" or "/." after them.
 */
static const struct stat *users_folder(struct observed_inputs *observed, const char *path) {
    const struct program *program = observed->search->program;
    if (is_fixed(program, path) && (strcmp(path, observed->real_dir) == 0 ||
                                    text_ends_with(path, "/") || text_ends_with(path, "/.")))
        return NULL;
    const char *inside = arena_printf(observed->arena, "%s" INPUTS_FOLDER_ITSELF, path);
    return set_for(observed, inside, &(struct sighting){.sight = SIGHT_OPENED}) == &observed->user
               ? &snapshot_get(observed->search->snapshot, path)->status
               : NULL;
}

/* Of two search folders that are the same, the compiler drops one and looks for nothing in it. So
 * the list says that they are the same. */
static void take_aliases(struct observed_inputs *observed) {
    struct map latest = {0};
    for (size_t i = 0; i < observed->folders.entries.count; i++) {
        const char *path = observed->folders.entries.items[i].key;
        const struct stat *status = users_folder(observed, path);
        if (!status)
            continue;
        const uint64_t identity[] = {status->st_dev, status->st_ino};
        struct map_entry *earlier = map_put(&latest, identity, sizeof identity);
        char *probe = arena_printf(observed->arena, "%s" INPUTS_FOLDER_ITSELF, path);
        if (earlier->value) {
            map_add_text(&observed->user, earlier->value);
            map_add_text(&observed->user, probe);
        }
        earlier->value = probe;
    }
    map_free(&latest);
}

/* Whether a file may have been named by an absolute path, which a move would not change. */
static bool is_pinned(const struct observed_inputs *observed, struct strings texts) {
    const struct search *search = observed->search;
    texts = strings_concat(observed->arena, texts, nvcc_of(search->toolchain)->build_variables);
    for (size_t i = 0; i < texts.count; i++)
        if (names_a_root(search->program, bytes_of(texts.items[i])))
            return true;
    for (size_t i = 0; i < observed->user.entries.count; i++) {
        struct buf text = snapshot_get(search->snapshot, observed->user.entries.items[i].key)->text;
        if (can_name_files(text) &&
            names_a_root(search->program, (struct bytes){text.data, text.size}))
            return true;
    }
    return false;
}

/* Makes the CPU's model and features an input if an option asked for "native". It is among the
 * user's files, so that a node with no compiler compares it too. Code that is only tuned for a CPU
 * runs on any, so it is still built where the kernel does not describe the CPU. */
static void tie_to_cpu(struct observed_inputs *observed) {
    static const char CPU_FILE[] = "/sys/devices/system/cpu/modalias";
    struct snapshot *snapshot = observed->search->snapshot;
    uint64_t uses = observed->runs->journal->native_uses;
    for (size_t i = 0; i < observed->user.entries.count; i++)
        uses |= sighting_native_uses(
            buf_text(&snapshot_get(snapshot, observed->user.entries.items[i].key)->text));
    if (uses && snapshot_get(snapshot, CPU_FILE)->text.size)
        map_add_text(&observed->user, CPU_FILE);
    else if (uses & NATIVE_INSTRUCTIONS)
        object(observed, INPUTS_UNSOUND, CPU_FILE,
               "it does not tell which CPU this is; name the CPU in place of \"native\"");
}

/* What LD_LIBRARY_PATH gives for each library that was loaded, and what PATH gives for each program
 * that came from it. nvcc, the programs beside it and the host compiler are run by their paths. */
static struct inputs search_path_inputs(const struct observed_inputs *observed) {
    const struct search *search = observed->search;
    struct roots roots = search_roots(search);
    const struct nvcc *nvcc = nvcc_of(search->toolchain);
    const char *beside_nvcc = path_dir(observed->arena, search->toolchain->path), *rest;
    ARRAY(struct probe) probes = {0};
    uint64_t at = 0;
    for (const struct sighting *seen; (seen = journal_next(observed->runs->journal, &at));) {
        if (seen->sight != SIGHT_RAN)
            continue;
        const char *name = arena_strdup(observed->arena, path_name(seen->text));
        int64_t root = strstr(name, ".so") ? ROOT_ON_LIBRARY_PATH : ROOT_ON_PATH;
        const struct source_file *file =
            inputs_locate(&roots, &(struct probe){.root = root, .name = name}, true);
        if (root == ROOT_ON_LIBRARY_PATH || (strcmp(file->path, path_of(observed, seen)) == 0 &&
                                             strcmp(file->path, nvcc->host_compiler) != 0 &&
                                             !path_is_under(file->path, beside_nvcc, &rest)))
            ARRAY_PUSH(probes, (struct probe){root, name, file->present, file->digest, 0});
    }
    struct inputs inputs = {
        .toolkit = {arena_copy(observed->arena, probes.items, probes.count * sizeof *probes.items),
                    probes.count}};
    free(probes.items);
    return inputs;
}

static void list_programs(struct observed_inputs *observed) {
    uint64_t at = 0;
    for (const struct sighting *seen; (seen = journal_next(observed->runs->journal, &at));)
        if (seen->sight == SIGHT_RAN)
            map_add_text(&observed->programs, path_name(seen->text));
}

enum soundness observed_inputs_take(const struct tool_runs *runs, const struct search *search,
                                    struct strings texts, struct arena *arena,
                                    struct inputs *inputs, const char **why) {
    struct observed_inputs observed = {.runs = runs,
                                       .search = search,
                                       .arena = arena,
                                       .program_folders = inputs_path_folders(
                                           search->toolchain->environment, ROOT_ON_PATH, arena)};
    if (!realpath(search->program->dir, observed.real_dir))
        object(&observed, INPUTS_UNSOUND, search->program->dir, strerror(errno));
    list_programs(&observed);
    uint64_t at = 0;
    for (const struct sighting *seen;
         !observed.soundness && (seen = journal_next(runs->journal, &at));)
        take_sighting(&observed, seen);
    if (!observed.soundness && at != runs->journal->used)
        object(&observed, INPUTS_UNSOUND, search->program->name,
               "not every file that the compiler read could be noted");
    if (!observed.soundness)
        tie_to_cpu(&observed);
    if (!observed.soundness) {
        tie_to_toolchain(&observed);
        take_aliases(&observed);
        struct roots roots = search_roots(search);
        struct tried_paths tried = {.user = &observed.user,
                                    .toolkit = &observed.tools,
                                    .pinned = is_pinned(&observed, texts)};
        const struct inputs lists[] = {inputs_gather(&roots, tried, arena),
                                       search_path_inputs(&observed)};
        *inputs = inputs_merge(&roots, lists, COUNT_OF(lists), arena);
    }
    *why = observed.why;
    map_free(&observed.user);
    map_free(&observed.tools);
    map_free(&observed.checked);
    map_free(&observed.programs);
    map_free(&observed.folders);
    return observed.soundness;
}
