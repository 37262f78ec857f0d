#include "compilers/launcher/program/observe.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/file.h"
#include "kfarm.h"

#define SECOND_NS INT64_C(1000000000)
/* Some file systems keep times so coarsely that a second write can leave a stamp as it was. */
#define COARSEST_TICK_NS (2 * SECOND_NS)

struct observer {
    struct compile *compile;
    const struct line *line;
    struct arena *arena;
    struct snapshot snapshot;
    struct map checks;   /* by a text that sorts them, to a struct check */
    struct map programs; /* the paths and the names of those that ran */
    struct map paths;    /* the sightings that have been taken */
    struct map folders;  /* that were asked about, as a compiler does of each that it searches */
    struct map files;    /* the paths of the regular files that were found */
    struct map opened;   /* from a digest to the path of the first opened file that had it */
    struct words
        hidden; /* the variables' values and the programs' paths, which may lead to a root */
    ARRAY(struct bytes) texts; /* of the files that were opened */
    const char *real_folder;
    bool has_messages, ran_script, ran_second, keeps_paths;
    bool names_folder; /* a file was opened by a path that may have been made from the folder's */
    bool saw_compiler, saw_source, saw_output, saw_depfile;
    const char *objection;
};

static void object(struct observer *observer, const char *subject, const char *why) {
    if (!observer->objection)
        observer->objection = arena_printf(observer->arena, "%s %s", subject, why);
}

static struct check *add(struct observer *observer, enum check_kind kind, int root,
                         const char *name) {
    const char *key = arena_printf(observer->arena, "%c%d %s", kind, root, name);
    struct map_entry *entry = map_put(&observer->checks, key, strlen(key));
    if (!entry->value) {
        struct check check = {kind, root, arena_strdup(observer->arena, name), NULL};
        entry->value = arena_copy(observer->arena, &check, sizeof check);
        if (kind == CHECK_VARIABLE && line_variable(observer->line, name))
            words_add(&observer->hidden, line_variable(observer->line, name));
    }
    return entry->value;
}

/* nvcc also uses a relative source's absolute path. That is made relative again. */
static struct check *add_path(struct observer *observer, enum check_kind kind, const char *path) {
    const char *name, *rest;
    int root = line_find_root(observer->line, path, &name);
    if (root < 0 && path_is_under(path, observer->real_folder, &rest) &&
        !strcmp(rest, observer->line->source))
        name = rest;
    return add(observer, kind, root, name);
}

/* The snapshot keeps the answer, so the state is of what was compared with the journal. */
static const struct stat *status_of(struct observer *observer, const char *path) {
    return &snapshot_get(&observer->snapshot, line_locate(observer->line, path))->status;
}

static bool exists(struct observer *observer, const char *path) {
    return status_of(observer, path)->st_mode;
}

/* These say where things are or how the compile is run, and what they lead to is checked. */
static bool is_neutral(const char *variable) {
    static const char *const NEUTRAL[] = {
        "PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "LIBRARY_PATH",  "TMPDIR", "TMP", "TEMP", "PWD",
        "HOME", "MAKEFLAGS",       "TZ",         "CCACHE_DISABLE"};
    return strings_contain((struct strings){NEUTRAL, COUNT_OF(NEUTRAL)}, variable) ||
           text_starts_with(variable, "KFARM_");
}

static void take_variable(struct observer *observer, const char *name) {
    if (!is_neutral(name) && (observer->has_messages || !variable_is_for_messages(name)))
        add(observer, CHECK_VARIABLE, -1, name);
}

/* A shell does not ask for variables one by one, so a script depends on all that it spells. */
static void take_spelt_variables(struct observer *observer, const char *text) {
    static const char LETTERS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    while ((text = strchr(text, '$'))) {
        text += 1 + (text[1] == '{');
        const char *name = arena_copy(observer->arena, text, strspn(text, LETTERS));
        if (!strcmp(name, "PWD")) /* the shell sets it */
            add(observer, CHECK_FOLDER, -1, "");
        else if (*name && !isdigit((unsigned char)*name))
            add(observer, CHECK_VARIABLE, -1, name);
    }
}

/* Other interpreters copy the whole environment, and what they then take from it is not seen. */
static void take_script(struct observer *observer, const char *path, const char *text) {
    static const char *const SHELLS[] = {"sh", "bash", "dash", "ash", "ksh", "zsh"};
    struct strings words = text_split(
        observer->arena, arena_copy(observer->arena, text, strcspn(text, "\n")), "#! \t");
    bool is_shell = false;
    for (size_t i = 0; i < words.count; i++)
        is_shell |=
            strings_contain((struct strings){SHELLS, COUNT_OF(SHELLS)}, path_name(words.items[i]));
    if (!is_shell)
        object(observer, path, "is a script whose variables cannot be observed");
    observer->ran_script = true;
}

static bool is_on_path(const struct observer *observer, const char *path) {
    const struct line *line = observer->line;
    const char *folder = path_dir(observer->arena, path);
    if (line->is_nvcc && !strcmp(folder, path_dir(observer->arena, line->compiler)))
        return false; /* nvcc looks there first, whatever PATH says */
    struct strings folders = text_split(observer->arena, line_variable(line, "PATH"), ":");
    return strings_contain(folders, folder) ||
           strings_contain(folders, arena_printf(observer->arena, "%s/", folder));
}

/* Whether the program is behind another of its name on PATH that ran too. That one then searched in
 * a way of its own, as ccache's links pass over themselves, so all of PATH counts. */
static bool is_second_on_path(const struct observer *observer, const char *path) {
    const char *first =
        is_on_path(observer, path) ? check_search(observer->line, "PATH", path_name(path)) : NULL;
    return first && strcmp(first, path) != 0 && map_has_text(&observer->programs, first);
}

/* One check that a folder is missing stands for all the files that were sought in it. */
static void take_absence(struct observer *observer, const char *path) {
    if (exists(observer, path))
        object(observer, path, "appeared while the compiler ran");
    if (is_on_path(observer, path)) {
        add(observer, CHECK_PROGRAM, -1, path_name(path)); /* another PATH may have it */
        if (map_has_text(&observer->programs, path_name(path)) && !observer->ran_second)
            return;
    }
    char *missing = arena_strdup(observer->arena, path);
    const char *rest;
    line_find_root(observer->line, missing, &rest);
    for (char *slash; (slash = strrchr(missing, '/')) && slash > missing && slash >= rest;) {
        *slash = '\0';
        if (exists(observer, missing)) {
            *slash = '/';
            break;
        }
    }
    add_path(observer, CHECK_FILE, missing);
}

/* Whether a compiler takes two files with the same bytes for one depends on more than the bytes. A
 * package cannot rely on the links and times that its installer gives it, so those do not count. */
static void take_opened(struct observer *observer, const char *path,
                        const struct source_file *file) {
    const struct line *line = observer->line;
    const char *rest;
    ARRAY_PUSH(observer->texts, (struct bytes){buf_text(&file->text), file->text.size});
    observer->names_folder |= path_is_under(path, observer->real_folder, &rest) &&
                              line_find_root(line, path, &rest) < 0 &&
                              !line_is_installed(line, path) &&
                              !map_has_text(&observer->programs, path);
    struct map_entry *first = map_put(&observer->opened, &file->digest, sizeof file->digest);
    if (!first->value) {
        first->value = arena_strdup(observer->arena, path);
    } else if (file->text.size && strcmp(first->value, path) != 0 &&
               !(line_is_installed(line, first->value) && line_is_installed(line, path))) {
        add_path(observer, CHECK_TWIN, first->value);
        add_path(observer, CHECK_TWIN, path);
    }
}

static void take_file(struct observer *observer, const char *path, const struct sighting *seen) {
    const struct line *line = observer->line;
    const struct compile *compile = observer->compile;
    const struct source_file *file = snapshot_get(&observer->snapshot, line_locate(line, path));
    if (S_ISDIR(file->status.st_mode) && (int64_t)file->status.st_ino == seen->stamp.inode) {
        /* A folder counts only where it was taken for a file, which may come to be in its place. */
        if (seen->sight == SIGHT_OPENED)
            add_path(observer, CHECK_FILE, path);
        else
            map_add_text(&observer->folders, path);
        return;
    }
    struct stat status;
    struct stamp now = stat(file->path, &status) == 0 ? stamp_of(&status) : (struct stamp){0};
    bool is_source = !strcmp(path, line->source);
    bool is_settled = now.changed_ns < compile->began_ns - COARSEST_TICK_NS;
    if (!file->present)
        object(observer, path, "cannot be read");
    else if (memcmp(&now, &seen->stamp, sizeof now) != 0 ||
             (now.changed_ns > compile->began_ns && now.changed_ns <= compile->ended_ns))
        object(observer, path, "changed while the compiler ran");
    else if (!is_settled && !is_source && now.changed_ns % SECOND_NS == 0)
        object(observer, path, "is too new for its file system to show a change");
    struct known_file known = {.digest = file->digest};
    struct check *check = add_path(observer, CHECK_FILE, path);
    bool is_telling = is_settled && now.inode && check_stamp(file->path, &status, &known);
    check->known = is_telling ? arena_copy(observer->arena, &known, sizeof known) : NULL;
    observer->saw_source |= is_source && seen->sight == SIGHT_OPENED;
    map_add_text(&observer->files, path);
    if (seen->sight == SIGHT_OPENED)
        take_opened(observer, path, file);
    if (sighting_native_uses(buf_text(&file->text)))
        object(observer, "the code", "is for this machine's CPU");
    if (seen->sight != SIGHT_RAN)
        return;
    observer->saw_compiler |= !strcmp(path, line->compiler);
    if (text_starts_with(buf_text(&file->text), "#!"))
        take_script(observer, path, file->text.data);
    const char *name = path_name(path);
    words_add(&observer->hidden, path);
    if (!strstr(name, ".so")) /* a program may look beside the file that its links lead to */
        add_path(observer, CHECK_TARGET, path);
    if (!strcmp(name, "__nvcc_device_query"))
        object(observer, "the architecture", "is that of this machine's GPU");
    if (strstr(name, ".so"))
        add(observer, CHECK_LIBRARY, -1, name)->known = check->known;
    else if (is_on_path(observer, path) && strcmp(path, line->compiler) != 0 &&
             strcmp(name, "sh") != 0)
        add(observer, CHECK_PROGRAM, -1, name)->known = check->known;
}

/* clang writes "a.o" as "a-1234abcd.o.tmp" first. */
static bool is_output(const struct observer *observer, const char *path) {
    const char *output = observer->compile->output, *dot = strrchr(path_name(output), '.');
    size_t stem = dot ? (size_t)(dot - output) : strlen(output);
    return !strcmp(path, output) ||
           (!strncmp(path, output, stem) && !fnmatch("-????????*.tmp", path + stem, 0));
}

static bool is_ours(const struct observer *observer, const char *path) {
    const struct compile *compile = observer->compile;
    return text_starts_with(path, compile->scratch) || is_output(observer, path) ||
           (compile->depfile && !strcmp(path, compile->depfile));
}

/* What a descriptor leads to is the caller's choice, and may be another file next time. */
static bool is_descriptor(const char *path) {
    return text_starts_with(path, "/dev/fd/") || text_starts_with(path, "/proc/self/fd/") ||
           !strcmp(path, "/dev/stdin");
}

/* A wrapper or an option file may add options that the line does not show. */
static void take_option(struct observer *observer, const char *option) {
    struct line seen = *observer->line;
    if (!line_inspect(&seen, option))
        object(observer, option, "is given to the compiler");
    observer->keeps_paths |= seen.keeps_paths;
}

static void take_sighting(struct observer *observer, const struct sighting *seen) {
    const char *path = seen->text, *folder = path + strlen(path) + 1;
    if (*folder && strcmp(folder, observer->real_folder) != 0)
        path = path_join(observer->arena, folder, path);
    const char *key = arena_printf(observer->arena, "%d%s %d %lld", seen->sight, path,
                                   seen->trouble, (long long)seen->stamp.changed_ns);
    if (map_has_text(&observer->paths, key))
        return;
    map_add_text(&observer->paths, key);
    const struct compile *compile = observer->compile;
    if (seen->sight == SIGHT_WROTE) {
        observer->saw_output |= is_output(observer, path);
        observer->saw_depfile |= compile->depfile && !strcmp(path, compile->depfile);
    }
    if (seen->sight == SIGHT_VARIABLE)
        take_variable(observer, path);
    else if (seen->sight == SIGHT_OPTION)
        take_option(observer, path);
    else if (seen->sight == SIGHT_OPENED && is_descriptor(path))
        object(observer, path, "may be another file next time");
    else if (is_ours(observer, path) || sighting_is_kernels(path, seen->sight))
        return;
    else if (seen->sight == SIGHT_WROTE)
        object(observer, path, "is written too");
    else if (seen->sight == SIGHT_LISTED)
        add_path(observer, CHECK_LISTING, path);
    else if (seen->sight == SIGHT_FOLLOWED)
        add_path(observer, CHECK_TARGET, path);
    else if (sighting_is_absence(seen->trouble) ||
             (seen->trouble == EACCES && !exists(observer, path)))
        take_absence(observer, path);
    else if (seen->trouble && (seen->sight != SIGHT_ASKED || snapshot_may_pass(seen->trouble)))
        object(observer, path, "cannot be read twice");
    else if (!seen->trouble)
        take_file(observer, path, seen);
}

static bool contains(struct bytes text, const char *part) {
    return text.size && memmem(text.data, text.size, part, strlen(part));
}

static bool is_spelt(const struct observer *observer, const char *part) {
    for (size_t i = 0; i < observer->texts.count; i++)
        if (contains(observer->texts.items[i], part))
            return true;
    return false;
}

/* Whether the code may compute with its file's name. The assert of glibc 2.38 and later asks for
 * that name too, but only hands it on, so that it is whole in the output or not there at all. */
static bool may_use_place(struct bytes code) {
    static const char ASK[] = "__builtin_FILE";
    static const char IN_ASSERT[] =
        "__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__)";
    const char *end = code.data + code.size;
    for (const char *at = code.data; (at = memmem(at, (size_t)(end - at), ASK, strlen(ASK))); at++)
        if (!text_starts_with(at, IN_ASSERT))
            return true;
    return contains(code, "source_location");
}

/* Removes the lines that say which file the code is from. `asks_place` is set if code that is not
 * the toolchain's may ask for its file's name in a way that the preprocessor does not answer. */
static struct bytes without_markers(const struct line *line, struct buf *text, bool *asks_place) {
    char *to = text->data;
    char file[PATH_MAX] = "";
    for (const char *at = text->data, *end = at + text->size; at < end;) {
        const char *feed = memchr(at, '\n', (size_t)(end - at));
        size_t size = (size_t)((feed ? feed + 1 : end) - at);
        struct bytes code = {at, size};
        if (text_starts_with(at, "# ") && isdigit((unsigned char)at[2])) {
            const char *name = at + strspn(at, "# 0123456789\"");
            snprintf(file, sizeof file, "%.*s", (int)strcspn(name, "\"\n"), name);
        } else {
            *asks_place |= may_use_place(code) && !line_is_toolchains(line, file);
            to = (char *)memmove(to, at, size) + size;
        }
        at += size;
    }
    buf_truncate(text, (size_t)(to - text->data));
    return (struct bytes){text->data, text->size};
}

/* Looks for the values of __TIME__, __DATE__ and __TIMESTAMP__, however the macros were reached. In
 * a shape, "9" is a digit and "?" is any character. */
static void refuse_clock(struct observer *observer, struct bytes code) {
    static const char *const SHAPES[] = {"99:99:99", "??? ?9 9999", "??? ??? ?9 99:99:99 9999"};
    for (const char *at = code.data, *end = at + code.size;
         (at = memchr(at, '"', (size_t)(end - at))); at++) {
        for (size_t s = 0; s < COUNT_OF(SHAPES); s++) {
            const char *shape = SHAPES[s], *next = at + 1;
            while (
                *shape && *next &&
                (*shape == '9' ? isdigit((unsigned char)*next) : *shape == '?' || *shape == *next))
                shape++, next++;
            if (!*shape && (*next == '"' || *next == '\\') &&
                !is_spelt(observer, arena_copy(observer->arena, at, (size_t)(next + 1 - at))))
                object(observer, observer->line->source, "uses the date or the time");
        }
    }
}

/* Ties the result to the path of each folder that may have left a trace in it. A cubin is not
 * compressed, so it shows by itself what the toolchain's headers make of a file's name. */
static void tie_to_paths(struct observer *observer, struct bytes code, bool asks_place,
                         const struct result *result) {
    const struct line *line = observer->line;
    struct bytes output = result->parts[PART_OUTPUT];
    bool keeps_paths =
        line->keeps_paths || observer->keeps_paths || contains(output, ".debug_line");
    bool can_name = contains(code, "__builtin_FILE") || contains(code, "__builtin_source_location");
    bool ties_all = keeps_paths || (can_name && (asks_place || !line->makes_cubin));
    for (size_t i = 0; i < line->roots.count; i++) {
        const char *root = line->roots.items[i], *real = path_real(observer->arena, root);
        if (ties_all || (real && strcmp(real, root) != 0) || contains(code, root) ||
            contains(output, root) || is_spelt(observer, root) ||
            line_texts_name(line, words_list(&observer->hidden), root))
            add(observer, CHECK_ROOT, (int)i, "");
    }
    const char *folder = arena_printf(observer->arena, "%s/", observer->real_folder);
    bool names_folder = contains(code, folder);
    for (enum part part = PART_OUTPUT; part <= PART_STDERR; part++)
        names_folder |= contains(result->parts[part], folder);
    if (keeps_paths || (line->has_relative_paths && names_folder) ||
        (observer->ran_script && observer->names_folder))
        add(observer, CHECK_FOLDER, -1, "");
}

static struct bytes keep(struct arena *arena, const struct buf *text) {
    return (struct bytes){arena_copy(arena, buf_text(text), text->size), text->size};
}

static struct bytes read_output(struct observer *observer, const char *path) {
    struct buf text = {0};
    if (path && !file_read(path, KFARM_ENTRY_LIMIT_BYTES, &text, NULL))
        object(observer, path, "cannot be read");
    struct bytes bytes = keep(observer->arena, &text);
    buf_free(&text);
    return bytes;
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const struct map_entry *)a)->key, ((const struct map_entry *)b)->key);
}

/* The checks are sorted, since nvcc may run its passes side by side. That spoils their map. */
static void finish(struct observer *observer, struct result *result) {
    struct map_entry *entries = observer->checks.entries.items;
    size_t count = observer->checks.entries.count;
    struct checklist list = {arena_alloc(observer->arena, count, sizeof *list.items), count};
    qsort(entries, count, sizeof *entries, by_key);
    for (size_t i = 0; i < count; i++)
        list.items[i] = *(struct check *)entries[i].value;
    struct digest *state = arena_alloc(observer->arena, 1, sizeof *state);
    if (!checklist_state(list, observer->line, &observer->snapshot, state))
        object(observer, "an input", "cannot be read");
    result->parts[PART_CHECKS] = checklist_write(list, observer->arena);
    result->parts[PART_STATE] = (struct bytes){(const char *)state, sizeof *state};
    struct buf roots = {0};
    for (size_t i = 0; i < observer->line->roots.count; i++)
        buf_printf(&roots, "%s\n", observer->line->roots.items[i]);
    result->parts[PART_ROOTS] = keep(observer->arena, &roots);
    buf_free(&roots);
}

static struct strings named_folders(const struct line *line) {
    struct words folders = {.arena = line->arena};
    words_add_all(&folders, words_list(&line->search_folders));
    for (const char *const *name =
             (const char *const[]){"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", NULL};
         *name; name++)
        words_add_all(&folders, text_split(line->arena, line_variable(line, *name), ":"));
    return words_list(&folders);
}

static bool is_same_folder(struct observer *observer, const char *one, const char *other) {
    const struct stat *a = status_of(observer, one), *b = status_of(observer, other);
    return S_ISDIR(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Of two search folders that are the same, the compiler drops one and looks for nothing in it. A
 * shell asks about the working folder for its own ends. */
static void take_aliases(struct observer *observer) {
    const char *const working[] = {".", observer->line->folder, observer->real_folder};
    struct strings named = named_folders(observer->line);
    for (size_t n = 0; n < named.count; n++) {
        add_path(observer, CHECK_ALIAS, named.items[n]);
        for (size_t i = 0; i < observer->folders.entries.count; i++) {
            const char *path = observer->folders.entries.items[i].key;
            if (!strings_contain((struct strings){working, COUNT_OF(working)}, path) &&
                is_same_folder(observer, path, named.items[n]))
                add_path(observer, CHECK_ALIAS, path);
        }
    }
}

/* A compiler that has found a file under two names may have come by one from the other, and may put
 * that into __FILE__ and the dependency file. GCC does so with system headers. */
static void take_targets(struct observer *observer) {
    for (size_t i = 0; i < observer->files.entries.count; i++) {
        const char *path = observer->files.entries.items[i].key;
        if (line_is_toolchains(observer->line, path))
            continue;
        const char *target = line_resolve(observer->line, path);
        if (strcmp(target, path) != 0 && map_has_text(&observer->files, target))
            add_path(observer, CHECK_TARGET, path);
    }
}

static void take_journal(struct observer *observer, uint64_t end) {
    const struct journal *journal = observer->compile->journal;
    const struct sighting *seen;
    uint64_t at = 0;
    while ((seen = journal_next(journal, &at))) {
        if (seen->sight != SIGHT_RAN)
            continue;
        observer->ran_second |= is_second_on_path(observer, seen->text);
        map_add_text(&observer->programs, seen->text);
        map_add_text(&observer->programs, path_name(seen->text));
    }
    if (observer->ran_second)
        add(observer, CHECK_VARIABLE, -1, "PATH");
    for (at = 0; at < end && (seen = journal_next(journal, &at));)
        take_sighting(observer, seen);
    take_aliases(observer);
    take_targets(observer);
    if (at != end || !observer->saw_compiler || !observer->saw_source)
        object(observer, observer->line->compiler, "could not be observed");
    if (!observer->saw_output || (observer->compile->depfile && !observer->saw_depfile))
        object(observer, observer->line->compiler, "was not seen to write its outputs");
    /* A script may have taken in any of the files as more of itself. */
    for (size_t i = 0; observer->ran_script && i < observer->texts.count; i++)
        take_spelt_variables(observer, observer->texts.items[i].data);
    if (journal->native_uses)
        object(observer, "the code", "is for this machine's CPU");
}

const char *observe_result(struct compile *compile, const char *cache_dir, struct result *result) {
    const struct line *line = compile->line;
    struct arena *arena = line->arena;
    const char *real_folder = line->overlay ? NULL : path_real(arena, ".");
    struct observer observer = {.compile = compile,
                                .line = line,
                                .arena = arena,
                                .hidden.arena = arena,
                                .snapshot.notes_dir = cache_dir,
                                .real_folder = real_folder ? real_folder : line->folder,
                                .has_messages = compile->out.size || compile->err.size};
    *result = (struct result){.compile_us = (compile->ended_ns - compile->began_ns) / 1000};
    result->parts[PART_OUTPUT] = read_output(&observer, compile->output);
    result->parts[PART_DEPFILE] = read_output(&observer, compile->depfile);
    result->parts[PART_STDOUT] = keep(arena, &compile->out);
    result->parts[PART_STDERR] = keep(arena, &compile->err);
    if (compile->out.size > MESSAGES_LIMIT_BYTES || compile->err.size > MESSAGES_LIMIT_BYTES)
        object(&observer, "the messages", "are too long");
    if (contains(result->parts[PART_OUTPUT], arena_printf(arena, " -o %s", compile->output)))
        object(&observer, line->output, "holds its own name");
    if (observer.has_messages) {
        add(&observer, CHECK_TERMINAL, -1, "");
        for (const char *const *name = (const char *const[]){"LANG", "LANGUAGE", "LC_ALL",
                                                             "LC_CTYPE", "LC_MESSAGES", NULL};
             *name; name++)
            take_variable(&observer, *name); /* libc reads them without getenv */
    }
    /* The files are read after the preprocessor has run, so that they show any change until then.
     */
    uint64_t end = compile->journal->used;
    struct buf text = {0};
    if (!compile_preprocessed(compile, &text))
        object(&observer, line->source, "could not be preprocessed");
    take_journal(&observer, end);
    if (!observer.objection) {
        bool asks_place = false;
        struct bytes code = without_markers(line, &text, &asks_place);
        refuse_clock(&observer, code);
        tie_to_paths(&observer, code, asks_place, result);
        finish(&observer, result);
    }
    buf_free(&text);
    free(observer.texts.items);
    map_free(&observer.checks);
    map_free(&observer.programs);
    map_free(&observer.paths);
    map_free(&observer.folders);
    map_free(&observer.files);
    map_free(&observer.opened);
    snapshot_free(&observer.snapshot);
    return observer.objection;
}
