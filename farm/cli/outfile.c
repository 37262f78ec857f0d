#include "farm/cli/outfile.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "farm/cli/output.h"

bool outfile_is_same(const char *first, const char *second) {
    struct stat a, b;
    return strcmp(first, second) == 0 ||
           (stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
            a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

const char *outfile_objection(struct call *call, const char *path) {
    bool is_input = !call->operands.count && outfile_is_same(DEFAULT_SPEC, path);
    for (size_t i = 0; i < call->operands.count; i++)
        is_input |= outfile_is_same(call->operands.items[i], path);
    if (is_input)
        return "it is also an input";
    if (!*path || dir_exists(path))
        return "it is not a file's name";
    const char *target = access(path, F_OK) == 0 ? path : path_dir(&call->arena, path);
    return access(target, W_OK) == 0 ? NULL : strerror(errno);
}

kfarm_status outfile_refuse(const char *flag, const char *path, const char *why) {
    return why ? output_error(KFARM_ERROR_INPUT, "--%s: cannot write '%s': %s", flag, path, why)
               : KFARM_OK;
}

static bool write_text(const char *path, const struct buf *text, struct error *error) {
    struct stat info;
    if (lstat(path, &info) != 0 || S_ISREG(info.st_mode))
        return file_publish(path, text->data, text->size, error);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool ok = fd >= 0 && file_write_all(fd, text->data, text->size);
    ok = (fd < 0 || close(fd) == 0) && ok;
    return ok || error_errno(error, ERROR_INPUT, "cannot write %s", path);
}

kfarm_status outfile_write(const char *path, const struct buf *text) {
    struct error error;
    if (write_text(path, text, &error))
        return KFARM_OK;
    return output_error(error.kind == ERROR_MACHINE ? KFARM_ERROR_MACHINE : KFARM_ERROR_INPUT, "%s",
                        error.message);
}

kfarm_status outfile_save(const char *path, const struct buf *text) {
    if (strcmp(path, "-") == 0) {
        output_write(NULL, text->data, text->size);
        return KFARM_OK;
    }
    kfarm_status status = outfile_write(path, text);
    if (status == KFARM_OK)
        output_note("wrote %s", path);
    return status;
}
