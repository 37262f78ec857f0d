#include "farm/cli/reports.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "farm/cli/inputs.h"
#include "farm/cli/output.h"

/* The path given for a format, or null. */
static const char *path_of(const struct call *call, kfarm_report_format format) {
    return call_text(call, kfarm_report_format_name(format));
}

static bool any_wanted(const struct call *call) {
    for (kfarm_report_format format = 0; kfarm_report_format_name(format); format++)
        if (path_of(call, format))
            return true;
    return false;
}

bool reports_use_stdout(const struct call *call) {
    for (kfarm_report_format format = 0; kfarm_report_format_name(format); format++)
        if (path_of(call, format) && strcmp(path_of(call, format), "-") == 0)
            return true;
    return false;
}

static bool same_file(const char *first, const char *second) {
    struct stat a, b;
    return strcmp(first, second) == 0 ||
           (stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
            a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

/* Why a format's file will not do, or null. */
static const char *objection(struct call *call, kfarm_report_format format, const char *path) {
    for (kfarm_report_format other = 0; other < format; other++)
        if (path_of(call, other) && same_file(path_of(call, other), path))
            return "another report goes there";
    if (strcmp(path, "-") == 0)
        return call->json ? "--json goes there" : NULL;
    bool is_input = !call->operands.count && same_file("kfarm.json", path);
    for (size_t i = 0; i < call->operands.count; i++)
        is_input |= same_file(call->operands.items[i], path);
    if (is_input)
        return "it is also an input";
    const char *why = input_objection(path);
    if (why)
        return why;
    if (!*path || dir_exists(path))
        return "it is not a file's name";
    const char *target = access(path, F_OK) == 0 ? path : path_dir(&call->arena, path);
    return access(target, W_OK) == 0 ? NULL : strerror(errno);
}

kfarm_status reports_check(struct call *call) {
    for (kfarm_report_format format = 0; kfarm_report_format_name(format); format++) {
        const char *path = path_of(call, format);
        const char *why = path ? objection(call, format, path) : NULL;
        if (why)
            return output_error(KFARM_ERROR_INPUT, "--%s: cannot write '%s': %s",
                                kfarm_report_format_name(format), path, why);
    }
    return KFARM_OK;
}

/* A file is replaced whole. A link, a pipe or a device is written through. */
static bool save_text(const char *path, const struct buf *text, struct error *error) {
    struct stat info;
    if (lstat(path, &info) != 0 || S_ISREG(info.st_mode))
        return file_publish(path, text->data, text->size, error);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && file_write_all(fd, text->data, text->size);
    ok = (fd < 0 || close(fd) == 0) && ok;
    return ok || error_errno(error, ERROR_INPUT, "cannot write %s", path);
}

static kfarm_status save(kfarm_report *report, kfarm_report_format format, const char *path) {
    if (strcmp(path, "-") == 0)
        return kfarm_report_write(report, format, output_write, NULL);
    struct buf text = {0};
    struct error error;
    kfarm_status status = output_check(kfarm_report_write(report, format, buf_write, &text));
    if (status == KFARM_OK && !save_text(path, &text, &error))
        status = output_error(error.kind == ERROR_MACHINE ? KFARM_ERROR_MACHINE : KFARM_ERROR_INPUT,
                              "%s", error.message);
    if (status == KFARM_OK)
        output_note("wrote %s", path);
    buf_free(&text);
    return status;
}

kfarm_status reports_save(struct call *call, kfarm_report *report) {
    if (!any_wanted(call))
        return save(report, KFARM_REPORT_HTML, REPORT_DEFAULT_PAGE);
    kfarm_status status = KFARM_OK;
    for (kfarm_report_format format = 0; kfarm_report_format_name(format); format++) {
        const char *path = path_of(call, format);
        kfarm_status saved = path ? save(report, format, path) : KFARM_OK;
        status = status == KFARM_OK ? saved : status;
    }
    return status;
}

kfarm_status reports_write(struct call *call, kfarm_tuning *const *tunings, size_t count) {
    if (!any_wanted(call))
        return KFARM_OK;
    kfarm_report *report = NULL;
    kfarm_status status = output_check(kfarm_report_create(&report));
    if (status == KFARM_OK)
        status = output_check(kfarm_report_add_tunings(report, tunings, count));
    if (status == KFARM_OK)
        status = reports_save(call, report);
    kfarm_report_free(report);
    return status;
}

kfarm_status reports_take_results(struct call *call, kfarm_report *report) {
    const char **specs = arena_alloc(&call->arena, call->operands.count, sizeof *specs);
    size_t spec_count = 0;
    struct buf text = {0};
    struct error error;
    kfarm_status status = KFARM_OK;
    for (size_t i = 0; i < call->operands.count && status == KFARM_OK; i++) {
        const char *path = call->operands.items[i];
        if (!file_read(path, INPUT_MOST_BYTES, &text, &error))
            status = output_error(KFARM_ERROR_INPUT, "%s", error.message);
        else if (input_is_spec(buf_text(&text)))
            specs[spec_count++] = path;
        else if (kfarm_report_add_json(report, buf_text(&text), text.size) != KFARM_OK)
            status = output_error(KFARM_ERROR_INPUT, "%s: %s", path, kfarm_last_error());
    }
    buf_free(&text);
    call->operands = (struct strings){specs, spec_count};
    return status;
}
