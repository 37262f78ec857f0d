#include "farm/tune/pci.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* Each chip has a block of PCI device ids. */
static const struct {
    long first, last;
    const char *arch;
} chips[] = {
    {0x1d80, 0x1dff, "sm_70"},  {0x1e00, 0x1fff, "sm_75"}, {0x2080, 0x20ff, "sm_80"},
    {0x2180, 0x21ff, "sm_75"},  {0x2200, 0x227f, "sm_86"}, {0x2300, 0x237f, "sm_90"},
    {0x2400, 0x25ff, "sm_86"},  {0x2680, 0x28ff, "sm_89"}, {0x2900, 0x29ff, "sm_100"},
    {0x2b80, 0x2dff, "sm_120"},
};

static const char *arch_of(const char *path) {
    enum { LIMIT_BYTES = 4096 };
    struct buf text = {0};
    file_read(path, LIMIT_BYTES, &text, NULL);
    long id = strtol(buf_text(&text), NULL, 16);
    buf_free(&text);
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (id >= chips[i].first && id <= chips[i].last)
            return chips[i].arch;
    return NULL;
}

const char *pci_guess_arch(const char *root) {
    struct arena arena = {0};
    struct strings buses = dir_list(&arena, path_join(&arena, root, "proc/driver/nvidia/gpus"));
    const char *guess = NULL;
    for (size_t i = 0; i < buses.count && (guess || !i); i++) {
        const char *name = arena_printf(&arena, "sys/bus/pci/devices/%s/device", buses.items[i]);
        const char *arch = arch_of(path_join(&arena, root, name));
        guess = !i || (arch && strcmp(arch, guess) == 0) ? arch : NULL;
    }
    arena_free(&arena);
    return guess;
}
