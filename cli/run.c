/* `kfarm run`: starts a command whose Python processes hand their compiles to kfarm.
 *
 * The command's PYTHONPATH begins with a folder that holds our sitecustomize.py, and the settings
 * reach it as variables. Each process appends lines of "NAME AMOUNT" to one tally file as things
 * happen, so one that is killed still counts. python/kfarm/_run is the other side. */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/scratch.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/outfile.h"
#include "cli/output.h"

#define TALLY_VARIABLE "KFARM_RUN_TALLY"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

enum total {
    COMPILED,
    SHARED,
    CACHED,
    FAILED,
    TIMED,
    MISSING,
    WINNERS_REUSED,
    STUBS_BUILT,
    FALLBACKS,
    COMPILE_SECONDS, /* this one and those after it are not whole numbers */
    WAIT_SECONDS,
    TIMING_SECONDS,
    TOTAL_COUNT,
};

static const char *const TOTAL_NAMES[TOTAL_COUNT] = {
    [COMPILED] = "compiled",
    [SHARED] = "shared",
    [CACHED] = "cached",
    [FAILED] = "failed",
    [TIMED] = "timed",
    [MISSING] = "missing",
    [WINNERS_REUSED] = "winners_reused",
    [STUBS_BUILT] = "stubs_built",
    [FALLBACKS] = "fallbacks",
    [COMPILE_SECONDS] = "compile_seconds",
    [WAIT_SECONDS] = "wait_seconds",
    [TIMING_SECONDS] = "timing_seconds",
};

/* An installation has the package under share/. In a wheel, the installation is inside it. */
static const char *find_boot_folder(struct arena *arena) {
    static const char *const PLACES[] = {"../share/kfarm/python/kfarm/_run/boot",
                                         "../../_run/boot"};
    char program[PATH_MAX], folder[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(PLACES); i++)
        if (realpath(path_join(arena, path_dir(arena, program), PLACES[i]), folder))
            return arena_strdup(arena, folder);
    return NULL;
}

static kfarm_status export_hook(struct arena *arena) {
    const char *boot = find_boot_folder(arena), *rest = getenv("PYTHONPATH");
    if (!boot)
        return output_error(KFARM_ERROR_MACHINE,
                            "this kfarm was installed without share/kfarm/python");
    if (strchr(boot, ':'))
        return output_error(KFARM_ERROR_MACHINE,
                            "PYTHONPATH cannot hold %s: move kfarm to a path with no colon", boot);
    setenv("PYTHONPATH", rest && *rest ? arena_printf(arena, "%s:%s", boot, rest) : boot, 1);
    return KFARM_OK;
}

/* The file that a name on PATH leads to, or null. */
static const char *find_real(struct arena *arena, const char *name) {
    struct strings folders = text_split(arena, getenv("PATH"), ":");
    for (size_t i = 0; i < folders.count; i++)
        if (file_is_regular(path_join(arena, folders.items[i], name)))
            return path_real(arena, path_join(arena, folders.items[i], name));
    return NULL;
}

/* The variables by which build tools take a compiler launcher. Those tools hand the path to a
 * shell, some of them unquoted. */
static void export_launchers(struct arena *arena) {
    static const char LAUNCHER[] = "bin/kfarm-cc", NVCC[] = "share/kfarm/launchers/nvcc";
    static const struct {
        const char *variable, *path;
        const char *rival; /* a variable with which the user may have made the same choice */
    } ROWS[] = {
        {"FLASHINFER_NVCC", NVCC, "FLASHINFER_NVCC_LAUNCHER"}, /* releases with no launcher */
        {"FLASHINFER_NVCC_LAUNCHER", LAUNCHER, NULL},
        {"FLASHINFER_CXX_LAUNCHER", LAUNCHER, NULL},
        {"DG_JIT_NVCC_COMPILER", NVCC, NULL},
        {"PYTORCH_NVCC", NVCC, NULL},
        {"CXX", "share/kfarm/launchers/g++", NULL},
        {"CMAKE_CUDA_COMPILER_LAUNCHER", LAUNCHER, NULL},
        {"CMAKE_CXX_COMPILER_LAUNCHER", LAUNCHER, NULL},
        {"CMAKE_C_COMPILER_LAUNCHER", LAUNCHER, NULL},
    };
    const char *program = path_real(arena, "/proc/self/exe");
    const char *prefix = program ? path_dir(arena, path_dir(arena, program)) : NULL;
    if (!prefix || !file_is_regular(path_join(arena, prefix, LAUNCHER)))
        return;
    if (strpbrk(prefix, " \t\n\"'`$&;|<>()*?[]\\#")) {
        output_note("kfarm: nvcc's compiles are not cached, because build tools would hand %s to a "
                    "shell",
                    prefix);
        return;
    }
    /* With no CXX some tools run c++ and others g++, so one script can stand in only for both. It
     * has GCC's name, by which Inductor chooses its flags. */
    const char *cxx = find_real(arena, "c++"), *gxx = find_real(arena, "g++");
    bool has_cxx = cxx && gxx && !strcmp(cxx, gxx);
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if ((!ROWS[i].rival || !getenv(ROWS[i].rival)) &&
            (has_cxx || strcmp(ROWS[i].variable, "CXX") != 0))
            setenv(ROWS[i].variable, path_join(arena, prefix, ROWS[i].path), 0);
}

/* Paths become absolute, because the command may change its working folder. */
static kfarm_status export_settings(struct call *call) {
    struct options options = options_of_settings(&call->arena);
    for (size_t i = 0; i < options.count; i++) {
        const kfarm_setting *setting = &options.items[i].setting;
        char *resolved;
        kfarm_setting_origin origin;
        kfarm_status status =
            output_check(kfarm_settings_get(call->settings, setting->name, &resolved, &origin));
        if (status != KFARM_OK)
            return status;
        bool is_path = setting->argument && (text_starts_with(setting->argument, "DIR") ||
                                             text_starts_with(setting->argument, "FILE"));
        if (is_path && origin != KFARM_SETTING_DEFAULT && *resolved)
            setenv(setting->variable, resolved, 1);
        else if (origin == KFARM_SETTING_GIVEN)
            setenv(setting->variable, call_text(call, options.items[i].flag.name), 1);
        kfarm_free(resolved);
    }
    if (call_text(call, "background"))
        setenv("KFARM_RUN_BACKGROUND", call_switch(call, "background", false) ? "1" : "", 1);
    return KFARM_OK;
}

/* Opens it here too, so that a bad path is refused before the command starts. */
static kfarm_status export_recording(struct call *call) {
    const char *path = call_text(call, "record");
    if (!path)
        return KFARM_OK;
    kfarm_recorder *recorder = NULL;
    kfarm_status status = output_check(kfarm_recorder_open(path, &recorder));
    kfarm_recorder_free(recorder);
    setenv("KFARM_RUN_RECORD", path_absolute(&call->arena, path), 1);
    return status;
}

static _Noreturn void become_command(char *const *argv, pid_t parent, const sigset_t *mask) {
    /* Whoever kills kfarm means to kill the command. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(argv[0], argv);
    int code = errno;
    output_error(KFARM_ERROR_INPUT, "cannot run '%s': %s", argv[0], strerror(code));
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Runs the command to its end and gives its wait status. A signal that another process sends is
 * passed on. One from the terminal is not, since the command has had it too. */
static kfarm_status supervise(struct call *call, int *ending) {
    static const int SIGNALS[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,
                                  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    char **argv = arena_alloc(&call->arena, call->operands.count + 1, sizeof *argv);
    memcpy(argv, call->operands.items, call->operands.count * sizeof *argv);
    sigset_t awaited, before;
    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++)
        sigaddset(&awaited, SIGNALS[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &before);
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return output_error(KFARM_ERROR_MACHINE, "cannot start '%s': %s", argv[0], strerror(errno));
    if (child == 0)
        become_command(argv, parent, &before);
    while (waitpid(child, ending, WNOHANG) != child) {
        siginfo_t info;
        int number = sigwaitinfo(&awaited, &info);
        /* When a terminal hangs up, only the session's leader hears of it. */
        bool ours_alone = number == SIGHUP && getsid(0) == parent;
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || ours_alone))
            kill(child, number);
    }
    return KFARM_OK;
}

static void read_tally(const char *path, double totals[TOTAL_COUNT]) {
    FILE *file = fopen(path, "re");
    for (char line[128]; file && fgets(line, sizeof line, file);) {
        char *amount = line + strcspn(line, " ");
        if (!*amount)
            continue;
        *amount++ = '\0';
        for (size_t i = 0; i < TOTAL_COUNT; i++)
            if (strcmp(line, TOTAL_NAMES[i]) == 0)
                totals[i] += strtod(amount, NULL);
    }
    if (file)
        fclose(file);
}

/* A run inside another one is among that one's children. */
static void add_to_tally(const char *path, const double totals[TOTAL_COUNT]) {
    FILE *file = fopen(path, "ae");
    for (size_t i = 0; file && i < TOTAL_COUNT; i++)
        fprintf(file, "%s %f\n", TOTAL_NAMES[i], totals[i]);
    if (file)
        fclose(file);
}

static double seconds_saved(const double totals[TOTAL_COUNT]) {
    double saved = totals[COMPILE_SECONDS] - totals[WAIT_SECONDS];
    return saved > 0 ? saved : 0;
}

/* A command that needed no kernel gets no line. */
static void say_totals(const double totals[TOTAL_COUNT]) {
    bool any = false;
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        any |= totals[i] > 0;
    if (!any)
        return;
    struct buf line = {0};
    buf_printf(&line, "%.0f compiled, %.0f reused, %.0f timed", totals[COMPILED],
               totals[CACHED] + totals[SHARED], totals[TIMED]);
    if (totals[WINNERS_REUSED] > 0)
        buf_printf(&line, ", %.0f stored winner%s", totals[WINNERS_REUSED],
                   plural((size_t)totals[WINNERS_REUSED]));
    if (totals[FAILED] > 0)
        buf_printf(&line, ", %.0f failed", totals[FAILED]);
    if (totals[MISSING] > 0)
        buf_printf(&line, ", %.0f missing", totals[MISSING]);
    output_note("kfarm: %s; saved %.1f s of compiling", line.data, seconds_saved(totals));
    buf_free(&line);
}

static void write_summary(const char *path, const double totals[TOTAL_COUNT], double seconds) {
    struct buf text = {0};
    struct jout out = {.write = buf_write, .user = &text};
    jout_object(&out, NULL);
    for (size_t i = 0; i < TOTAL_COUNT; i++) {
        if (i < COMPILE_SECONDS)
            jout_int(&out, TOTAL_NAMES[i], (int64_t)totals[i]);
        else
            jout_float(&out, TOTAL_NAMES[i], totals[i]);
    }
    jout_float(&out, "saved_seconds", seconds_saved(totals));
    jout_float(&out, "seconds", seconds);
    jout_finish(&out);
    outfile_write(path, &text); /* it says why it failed, and the exit code stays the command's */
    buf_free(&text);
}

static int end_like(int ending) {
    if (WIFEXITED(ending))
        return WEXITSTATUS(ending);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(ending));
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would replace the command's core file */
    signal(WTERMSIG(ending), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    raise(WTERMSIG(ending));
    return EXIT_SIGNAL_BASE + WTERMSIG(ending);
}

static kfarm_status check_summary(struct call *call, const char *path) {
    const char *recording = call_text(call, "record");
    return outfile_refuse("summary", path,
                          recording && outfile_is_same(recording, path)
                              ? "it is also the recording"
                              : outfile_objection(call, path));
}

static kfarm_status run(struct call *call) {
    struct arena *arena = &call->arena;
    const char *summary = call_text(call, "summary"), *outer_tally = getenv(TALLY_VARIABLE);
    kfarm_status status = summary ? check_summary(call, summary) : KFARM_OK;
    if (status == KFARM_OK)
        status = export_hook(arena);
    if (status == KFARM_OK)
        status = export_settings(call);
    if (status == KFARM_OK)
        status = export_recording(call);
    if (status != KFARM_OK)
        return status;
    export_launchers(arena);

    struct error error;
    char *folder = dir_make_temporary("kfarm-run", &error);
    if (!folder)
        return output_error(KFARM_ERROR_MACHINE, "%s", error.message);
    int held = scratch_hold(folder), ending = 0;
    const char *tally = path_join(arena, path_absolute(arena, folder), "tally");
    outer_tally = outer_tally ? arena_strdup(arena, outer_tally) : NULL;
    setenv(TALLY_VARIABLE, tally, 1);
    int64_t started_ms = clock_now_ms();
    status = supervise(call, &ending);
    double totals[TOTAL_COUNT] = {0};
    read_tally(tally, totals);
    scratch_remove(folder, held);
    free(folder);
    if (status != KFARM_OK)
        return status;

    if (outer_tally)
        add_to_tally(outer_tally, totals);
    else
        say_totals(totals);
    if (summary)
        write_summary(summary, totals, (double)(clock_now_ms() - started_ms) / 1000);
    return (kfarm_status)end_like(ending);
}

const struct command COMMAND_RUN = {
    .name = "run",
    .operands = "-- COMMAND...",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .summary = "Run a program, and compile and tune its kernels on the farm",
    .description = "This serves Triton, CuTe DSL and nvcc. The program needs no edit, and its "
                   "child processes are served too. Its stdin, "
                   "stdout and exit code are left alone.",
    .flags =
        (const struct flag[]){
            {"record", "FILE", "Add every compile that the program needs to this recording", NULL},
            {"summary", "FILE", "Write what was compiled, reused and timed as JSON", NULL},
            {"background", NULL, "Go on with the first config that is ready, and tune later", NULL},
            {0},
        },
    .settings = "workers cache_dir timeout cache_only",
    .run = run,
};
