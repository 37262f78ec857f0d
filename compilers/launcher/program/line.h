/* A compiler's command line: what it reads and writes, and the form in which it is keyed. */
#ifndef COMPILERS_LAUNCHER_PROGRAM_LINE_H
#define COMPILERS_LAUNCHER_PROGRAM_LINE_H

#include "base/words.h"

enum word_role {
    WORD_OTHER,
    WORD_MODE,       /* -c, -cubin and their like */
    WORD_PLACE,      /* -o and -MF, with their values */
    WORD_DEPENDENCY, /* the other options that ask for a dependency file */
};

/* The caller sets the first group, and line_parse the rest. */
struct line {
    struct arena *arena;
    const char *compiler;       /* its absolute path */
    struct strings words;       /* the first is the compiler's name as it was given */
    struct strings environment; /* as NAME=value */
    const char *folder;         /* in which it runs */
    const char *overlay;        /* in a replay, where the recorded files lie; otherwise null */
    bool has_terminal;          /* the compiler's stderr is one */

    enum word_role *roles;
    const char *source, *output, *depfile; /* the last may be null */
    const char *arch;                      /* for listings; it may be empty */
    bool is_nvcc, makes_cubin;
    bool names_target;           /* the dependency file's target is not the output's name */
    bool keeps_paths;            /* the output names its folders, as debug information does */
    bool has_relative_paths;     /* among its inputs */
    struct words search_folders; /* as they were spelt */
    /* The absolute folders that the line reads from and that may be elsewhere next time. None lies
     * inside another. `canonical` has a number in place of each, and lacks the outputs' names. */
    struct words roots, canonical;
};

/* False unless the line compiles one source file into one object, cubin, PTX or fatbin file. */
bool line_parse(struct line *line);
/* Takes note of each option in a word, which may hand several to another tool, as -Xcompiler=-g,-O2
 * does. False if one of them is never cached. */
bool line_inspect(struct line *line, const char *word);
/* The line with its outputs at other paths. */
struct words line_redirect(const struct line *line, const char *output, const char *depfile);
/* The line that only preprocesses. */
struct words line_preprocess(const struct line *line, const char *output);

/* The variable's value, or null. */
const char *line_variable(const struct line *line, const char *name);
/* The variables that act as options, as NAME=value. They are part of the key. */
struct strings line_option_variables(const struct line *line);
bool variable_is_option(const char *name);
/* Whether the variable changes only the language or the look of messages. */
bool variable_is_for_messages(const char *name);

/* The index of the root that holds an absolute path, or -1. `rest` is what follows the root. */
int line_find_root(const struct line *line, const char *path, const char **rest);
/* Whether a path in one of the texts leads into the folder, or to one around it. */
bool line_texts_name(const struct line *line, struct strings texts, const char *folder);
/* Whether the path belongs to the system or to the compiler's installation. */
bool line_is_toolchains(const struct line *line, const char *path);
/* Whether it belongs to those or to an installed Python package. */
bool line_is_installed(const struct line *line, const char *path);
/* Where this process finds a file that the compiler knows as `path`. */
const char *line_locate(const struct line *line, const char *path);
/* What the compiler gets from realpath, or "". */
const char *line_resolve(const struct line *line, const char *path);

#endif
