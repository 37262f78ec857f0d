/* A tensor's data in a file: .npy, told by its first bytes, or else raw elements. */
#ifndef WORKER_DEVICE_DATAFILE_H
#define WORKER_DEVICE_DATAFILE_H

#include "protocol/tensor.h"

struct datafile {
    int fd; /* at the first element; the caller closes it */
    bool column_major;
};

/* Fails as ERROR_INPUT unless the file's dtype, shape and size are the tensor's. */
bool datafile_open(const char *path, const struct tensor *tensor, struct datafile *file,
                   struct error *error);
/* False if the file ends first. */
bool datafile_read(const struct datafile *file, void *data, size_t size);
/* Adds what changes when the file does. */
void datafile_hash_identity(struct hash *hash, const char *path);

#endif
