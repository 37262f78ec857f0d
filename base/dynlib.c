#include "base/dynlib.h"

#include <dlfcn.h>
#include <string.h>

bool dynlib_load(const char *path, const struct dynlib_symbol *symbols, size_t count, void *table,
                 struct error *error) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, ERROR_MACHINE, "%s", dlerror());
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && !symbols[i].optional)
            return error_set(error, ERROR_MACHINE, "%s has no %s", path, symbols[i].name);
        memcpy((char *)table + symbols[i].offset, &address, sizeof address);
    }
    return true;
}
