/* NVRTC fills its heap for precompiled headers by mapping files over it, 64 KB at a time, and maps
 * fresh memory over it after each compile. With CUB, the page faults that follow are a third of a
 * compile. Here the heap's pages stay, and are given the bytes that those calls would have shown.
 */
#ifndef WORKER_COMPILE_HEAP_H
#define WORKER_COMPILE_HEAP_H

#include <stdbool.h>
#include <sys/types.h>

/* Spares the compiler's other memory most of its page faults too. */
void heap_tune_malloc(void);
/* Whether this thread's calls are NVRTC's. */
void heap_watch(bool is_compiling);

/* For interpose.c: mmap and munmap. */
void *heap_map(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int heap_unmap(void *address, size_t size);

#endif
