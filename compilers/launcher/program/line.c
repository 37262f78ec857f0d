/* An option that is not listed here is keyed as it stands. That is safe because the compile is
 * observed: whatever the option reads is an input, and whatever else it writes keeps the result out
 * of the cache. If it takes the next word as its value, the line seems to have two sources and is
 * not understood. */
#include "compilers/launcher/program/line.h"

#include <fnmatch.h>

#include "base/file.h"
#include "compilers/observer/sighting.h"

/* Each list is of patterns with spaces between them. */
static const char HOST_COMPILERS[] = "cc c++ *-cc *-c++ *gcc* *g++* *clang*";
static const char SOURCES[] = "*.c *.cc *.cp *.cpp *.cxx *.c++ *.C *.cu";
/* These print something else, write more files, or depend on the machine or the moment. */
static const char REFUSED[] =
    "- @* -E -S -M -MM -MG -MJ* -B* -### -v -Q --help* --version --verbose -print-* -dump* "
    "--preprocess --generate-dependencies --generate-nonsystem-dependencies -fsyntax-only "
    "-*dryrun -*keep* -*save-temps* -*time -*time=* -ftime-* -fmem-report* -*run -*dlink "
    "--device-link -*lib -*link -*cuda -*optix-ir -*ltoir -odir* --output-directory* -optf* "
    "--options-file* -*specs* -wrapper -fauto-profile* "
    "-fdump-* -fstack-usage -fcallgraph-info* -fmodule* -fplugin* -Wp,-M* native *=native";
/* These are refused when handed on to another tool too. Most put the output's name into it. The
 * last three keep -E from showing what macros expand to. */
static const char REFUSED_ANYWHERE[] =
    "native @* --options-file -*coverage* -fprofile-* -gsplit-dwarf* -fbranch-probabilities "
    "-fdirectives-only -frewrite-includes -dM";
static const char KEEPS_PATHS[] =
    "-g -g[!e0]* -G --debug --device-debug -lineinfo --generate-line-info -*dc --device-c -rdc* "
    "--relocatable-device-code* -*lto* *lto_[0-9]* -fsanitize* -frecord-* --gdwarf* --gen-debug "
    "-src-in-ptx --source-in-ptx -funique-internal-linkage-names";
static const char NVCC_MODES[] = "-c --compile -dc --device-c -dw --device-w";
static const char NVCC_DEVICE_MODES[] = "-cubin --cubin -ptx --ptx -fatbin --fatbin";
static const char DEPENDENCY_SWITCHES[] = "-MD -MMD --generate-dependencies-with-compile "
                                          "--generate-nonsystem-dependencies-with-compile";
static const char HOST_VALUED[] = "-D -U -x -Xassembler -Xpreprocessor -Xlinker -Xclang -mllvm -L "
                                  "-l --param -target -isysroot --sysroot";
static const char NVCC_VALUED[] =
    "-D -U -x -L -l -X[a-z]* --*-options --define-macro --undefine-macro --x -arch -code -gencode "
    "--gpu-architecture --gpu-code --generate-code -ccbin --compiler-bindir -*std -t --threads "
    "-*maxrregcount -rdc --relocatable-device-code -*Werror -*diag-suppress -*diag-error "
    "-*diag-warn -*default-stream -*cudart -*split-compile -*ftz -*fmad -*prec-div -*prec-sqrt";

static const char OPTION_VARIABLES[] =
    "NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS NVCC_CCBIN CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH "
    "COMPILER_PATH GCC_EXEC_PREFIX SOURCE_DATE_EPOCH PTXAS_FLAGS CUDAFE_FLAGS";
static const char MESSAGE_VARIABLES[] = "LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES GCC_COLORS "
                                        "GCC_URLS TERM_URLS TERM COLORTERM COLUMNS NO_COLOR";

static bool matches(const char *patterns, const char *word) {
    while (*patterns) {
        char pattern[64];
        size_t size = strcspn(patterns, " ");
        snprintf(pattern, sizeof pattern, "%.*s", (int)size, patterns);
        if (fnmatch(pattern, word, 0) == 0)
            return true;
        patterns += size + (patterns[size] == ' ');
    }
    return false;
}

bool variable_is_option(const char *name) {
    return matches(OPTION_VARIABLES, name);
}

bool variable_is_for_messages(const char *name) {
    return matches(MESSAGE_VARIABLES, name);
}

const char *line_variable(const struct line *line, const char *name) {
    size_t size = strlen(name);
    for (size_t i = 0; i < line->environment.count; i++) {
        const char *item = line->environment.items[i];
        if (strncmp(item, name, size) == 0 && item[size] == '=')
            return item + size + 1;
    }
    return NULL;
}

struct strings line_option_variables(const struct line *line) {
    struct strings names = text_split(line->arena, OPTION_VARIABLES, " ");
    struct words set = {.arena = line->arena};
    for (size_t i = 0; i < names.count; i++)
        if (line_variable(line, names.items[i]))
            words_printf(&set, "%s=%s", names.items[i], line_variable(line, names.items[i]));
    return words_list(&set);
}

static bool is_within(const char *path, const char *folder) {
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (!path[size] || path[size] == '/');
}

int line_find_root(const struct line *line, const char *path, const char **rest) {
    for (size_t i = 0; i < line->roots.count; i++) {
        if (is_within(path, line->roots.items[i])) {
            *rest = path + strlen(line->roots.items[i]);
            return (int)i;
        }
    }
    *rest = path;
    return -1;
}

bool line_is_toolchains(const struct line *line, const char *path) {
    if (matches("/usr/include* /usr/lib* /usr/local/include* /usr/local/lib* /usr/local/cuda* "
                "/usr/bin/* /usr/share/* /usr/*-linux-gnu/* /lib/* /lib64/* /bin/* /etc/*",
                path))
        return true;
    const char *prefix = path_dir(line->arena, path_dir(line->arena, line->compiler));
    return is_within(path, prefix) &&
           matches("/include* /lib* /bin/* /targets/* /nvvm/* /*-linux-gnu/*",
                   path + strlen(prefix));
}

bool line_is_installed(const struct line *line, const char *path) {
    return line_is_toolchains(line, path) || strstr(path, "/site-packages/") ||
           strstr(path, "/dist-packages/");
}

const char *line_locate(const struct line *line, const char *path) {
    char room[2 * PATH_MAX];
    return line->overlay
               ? arena_strdup(line->arena, overlay_path(line->overlay, line->folder, path, room))
               : path;
}

const char *line_resolve(const struct line *line, const char *path) {
    const char *real = path_real(line->arena, line_locate(line, path));
    if (real && line->overlay && is_within(real, line->overlay))
        return real + strlen(line->overlay);
    return real ? real : "";
}

bool line_inspect(struct line *line, const char *word) {
    /* clang gives the last to its own front end on every compile. */
    if (matches("-D* -U* -I* -fcoverage-compilation-dir=*", word))
        return true;
    struct strings parts = text_split(line->arena, word, " ,=\"'");
    for (size_t i = 0; i < parts.count; i++) {
        const char *part = parts.items[i];
        line->keeps_paths |= matches(KEEPS_PATHS, part);
        if (matches(REFUSED_ANYWHERE, part))
            return false;
        if (!*line->arch && matches("sm_[0-9]*", part))
            line->arch = part;
    }
    return true;
}

/* If the word, which is at `*at`, is one of the options, returns its value and moves to the word
 * that holds that, which is past the end if it is missing. nvcc joins a value with "=", and the
 * others with nothing. */
static const char *take_value(const struct line *line, const char *word, const char *options,
                              size_t *at) {
    struct strings names = text_split(line->arena, options, " ");
    for (size_t i = 0; i < names.count; i++) {
        size_t size = strlen(names.items[i]);
        if (strncmp(word, names.items[i], size) != 0)
            continue;
        const char *rest = word + size;
        if (!*rest)
            return ++*at < line->words.count ? line->words.items[*at] : "";
        if (line->is_nvcc && *rest == '=')
            return rest + 1;
        if (line->is_nvcc ? !strcmp(names.items[i], "-I") : *rest != '=' && *rest != '-')
            return rest;
    }
    return NULL;
}

static const char *with_suffix(struct arena *arena, const char *path, const char *suffix) {
    const char *dot = strrchr(path_name(path), '.');
    return arena_printf(arena, "%.*s.%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path,
                        suffix);
}

bool line_texts_name(const struct line *line, struct strings texts, const char *folder) {
    for (size_t i = 0; i < texts.count; i++) {
        struct strings parts = text_split(line->arena, strchr(texts.items[i], '/'), " ,=:\"'");
        for (size_t p = 0; p < parts.count; p++) {
            const char *path = strchr(parts.items[p], '/');
            if (path && (is_within(path, folder) || text_starts_with(folder, path)))
                return true;
        }
    }
    return false;
}

/* `paths` has, for each word, the path of an input that ends it, or null. A root is plain text, so
 * that it reads the same in a message and in a dependency file. */
static void choose_roots(struct line *line, const char *const *paths, struct strings folders) {
    static const char PLAIN[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-@";
    struct words literal = {.arena = line->arena}, movable = {.arena = line->arena};
    words_add_all(&literal, line_option_variables(line));
    words_add(&literal, line->compiler);
    for (size_t i = 1; i < line->words.count; i++)
        if (line->roles[i] == WORD_OTHER && !paths[i])
            words_add(&literal, line->words.items[i]);
    for (size_t i = 0; i < folders.count; i++) {
        char *folder = arena_strdup(line->arena, folders.items[i]);
        for (size_t size = strlen(folder); size && folder[size - 1] == '/';)
            folder[--size] = '\0';
        line->has_relative_paths |= *folders.items[i] != '/';
        if (*folder != '/')
            continue;
        bool is_movable = !folder[strspn(folder, PLAIN)] && !matches("/usr /usr/local", folder) &&
                          !line_is_toolchains(line, folder);
        words_add(is_movable ? &movable : &literal, folder);
    }
    for (size_t i = 0; i < movable.count; i++) {
        const char *folder = movable.items[i];
        bool is_root = !strings_contain(words_list(&line->roots), folder);
        for (size_t other = 0; is_root && other < movable.count; other++)
            is_root =
                !is_within(folder, movable.items[other]) || !strcmp(folder, movable.items[other]);
        if (is_root && !line_texts_name(line, words_list(&literal), folder))
            words_add(&line->roots, folder);
    }
}

static void make_canonical(struct line *line, const char *const *paths) {
    for (size_t i = 1; i < line->words.count; i++) {
        const char *word = line->words.items[i], *rest;
        int root = paths[i] ? line_find_root(line, paths[i], &rest) : -1;
        if (root >= 0) /* no word that is kept as it stands has a line feed */
            words_printf(&line->canonical, "%.*s\n%d%s", (int)(paths[i] - word), word, root, rest);
        else if (line->roles[i] != WORD_PLACE)
            words_add(&line->canonical, word);
    }
}

bool line_parse(struct line *line) {
    struct arena *arena = line->arena;
    const char *name = path_name(line->compiler), *suffix = NULL, *value;
    const char **paths = arena_alloc(arena, line->words.count, sizeof *paths);
    struct words folders = {.arena = arena};
    bool wants_depfile = false;
    line->roles = arena_alloc(arena, line->words.count, sizeof *line->roles);
    line->roots = line->canonical = line->search_folders = folders;
    line->arch = "";
    line->is_nvcc = strstr(name, "nvcc");
    if (!line->is_nvcc && !matches(HOST_COMPILERS, name))
        return false;
    for (size_t at = 1; at < line->words.count; at++) {
        const char *word = line->words.items[at];
        size_t first = at;
        enum word_role role = WORD_OTHER;
        bool is_device_mode = line->is_nvcc && matches(NVCC_DEVICE_MODES, word);
        if (is_device_mode || matches(line->is_nvcc ? NVCC_MODES : "-c", word)) {
            if (suffix)
                return false;
            suffix = is_device_mode ? word + strspn(word, "-") : "o";
            role = WORD_MODE;
        } else if ((value = take_value(line, word, "-o --output-file", &at))) {
            if (line->output)
                return false;
            line->output = value;
            role = WORD_PLACE;
        } else if ((value = take_value(line, word, "-MF --dependency-output", &at))) {
            if (line->depfile)
                return false;
            line->depfile = value;
            role = WORD_PLACE;
        } else if (take_value(line, word, "-MT -MQ --dependency-target-name", &at)) {
            line->names_target = true;
            role = WORD_DEPENDENCY;
        } else if (matches(DEPENDENCY_SWITCHES, word)) {
            wants_depfile = true;
            role = WORD_DEPENDENCY;
        } else if (matches("-MP --generate-dependency-targets", word)) {
            role = WORD_DEPENDENCY;
        } else if ((value = take_value(
                        line, word,
                        "-I -isystem -iquote -idirafter --include-path --system-include", &at))) {
            if (*value && !strchr(value, ',')) { /* nvcc takes a list */
                words_add(&folders, paths[at] = value);
                words_add(&line->search_folders, value);
            } else if (line->is_nvcc) {
                words_add_all(&line->search_folders, text_split(arena, value, ","));
            }
        } else if ((value = take_value(line, word, "-include -imacros --pre-include", &at))) {
            if (*value && !strchr(value, ','))
                words_add(&folders, path_dir(arena, paths[at] = value));
        } else if (!strchr(word, '=') && matches(line->is_nvcc ? NVCC_VALUED : HOST_VALUED, word)) {
            if (++at == line->words.count ||
                (!strcmp(word, "-x") && !matches("c c++ cu", line->words.items[at])))
                return false;
        } else if (matches(REFUSED, word) && !matches("-D* -U*", word)) {
            return false;
        } else if (*word != '-') {
            if (line->source || !matches(SOURCES, word))
                return false;
            line->source = paths[at] = word;
            words_add(&folders, path_dir(arena, word));
        }
        if (at == line->words.count)
            return false;
        for (size_t i = first; i <= at; i++) {
            line->roles[i] = role;
            if (strchr(line->words.items[i], '\n') ||
                (!paths[i] && role != WORD_PLACE && !line_inspect(line, line->words.items[i])))
                return false;
        }
    }
    struct strings variables = line_option_variables(line);
    for (size_t i = 0; i < variables.count; i++)
        if (!line_inspect(line, variables.items[i]))
            return false;
    if (!suffix || !line->source || (line->depfile && !wants_depfile))
        return false;
    line->makes_cubin = !strcmp(suffix, "cubin");
    if (!line->output)
        line->output = with_suffix(arena, path_name(line->source), suffix);
    if (wants_depfile && !line->depfile)
        line->depfile = with_suffix(arena, line->output, "d");
    /* The first colon of a dependency file is taken to end its target. */
    if (!strcmp(line->output, "-") ||
        (line->depfile && (strpbrk(line->output, ":\\") || !strcmp(line->depfile, "-"))))
        return false;
    choose_roots(line, paths, words_list(&folders));
    make_canonical(line, paths);
    return true;
}

struct words line_redirect(const struct line *line, const char *output, const char *depfile) {
    struct words command = {.arena = line->arena};
    for (size_t i = 0; i < line->words.count; i++)
        if (line->roles[i] != WORD_PLACE)
            words_add(&command, line->words.items[i]);
    const char *places[] = {"-o", output, "-MF", depfile};
    words_add_all(&command, (struct strings){places, line->depfile ? 4 : 2});
    return command;
}

struct words line_preprocess(const struct line *line, const char *output) {
    struct words command = {.arena = line->arena};
    for (size_t i = 0; i < line->words.count; i++)
        if (line->roles[i] == WORD_OTHER)
            words_add(&command, line->words.items[i]);
    const char *ending[] = {"-E", "-o", output};
    words_add_all(&command, (struct strings){ending, COUNT_OF(ending)});
    return command;
}
