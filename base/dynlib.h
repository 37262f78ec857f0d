/* Fills a struct of function pointers from a library opened at run time. */
#ifndef BASE_DYNLIB_H
#define BASE_DYNLIB_H

#include <stddef.h>

#include "base/error.h"

struct dynlib_symbol {
    const char *name;
    size_t offset; /* of its pointer in the struct */
    bool optional; /* left null where the library is too old to have it */
};

/* Fails as ERROR_MACHINE. The library stays loaded for the life of the process. */
bool dynlib_load(const char *path, const struct dynlib_symbol *symbols, size_t count, void *table,
                 struct error *error);

#endif
