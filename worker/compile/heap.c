#include "worker/compile/heap.h"

#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HEAP_BYTES = 256 * 1024 * 1024, /* NVRTC's default. A larger one is too much to keep. */
    HUGE_PAGE_BYTES = 2 * 1024 * 1024,
    READ_WRITE = PROT_READ | PROT_WRITE,
    FRESH = MAP_PRIVATE | MAP_ANONYMOUS,
};

/* Other libraries map memory before a sanitizer's run time is ready. */
#define EARLY __attribute__((no_sanitize("address", "thread")))

static _Thread_local struct {
    bool is_watched;
    char *start;       /* null while there is none */
    size_t used_bytes; /* since it was last cleared */
} heap;

void heap_tune_malloc(void) {
    enum { MIB = 1024 * 1024, FIRST_BYTES = 30 * MIB };
    /* Otherwise each compile gives its memory back, and the next one faults it in again. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 128 * MIB);
    mallopt(M_TOP_PAD, 4 * MIB);
    char *first = malloc(FIRST_BYTES);
    if (first)
        madvise(first + -(uintptr_t)first % HUGE_PAGE_BYTES, FIRST_BYTES - HUGE_PAGE_BYTES,
                MADV_HUGEPAGE);
    free(first);
}

void heap_watch(bool is_compiling) {
    heap.is_watched = is_compiling;
}

EARLY static void *map(void *address, size_t size, long protection, long flags, long fd,
                       off_t offset) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

EARLY static void forget_if_touched(const void *address, size_t size) {
    uintptr_t at = (uintptr_t)address, start = (uintptr_t)heap.start;
    if (at < start + HEAP_BYTES && at + size > start)
        heap.start = NULL;
}

static bool clear(void) {
    size_t kept = MIN(roundup(heap.used_bytes, HUGE_PAGE_BYTES), HEAP_BYTES);
    if (kept < HEAP_BYTES && map(heap.start + kept, HEAP_BYTES - kept, READ_WRITE,
                                 FRESH | MAP_FIXED, -1, 0) == MAP_FAILED)
        return false;
    madvise(heap.start, HEAP_BYTES, MADV_HUGEPAGE);
    memset(heap.start, 0, kept);
    heap.used_bytes = 0;
    return true;
}

static bool fill(char *address, size_t size, int fd, off_t offset) {
    size_t at = (uintptr_t)address - (uintptr_t)heap.start, page = (size_t)getpagesize();
    size = roundup(size, page);
    if (at >= HEAP_BYTES || size > HEAP_BYTES - at || at % page || (size_t)offset % page)
        return false;
    heap.used_bytes = MAX(heap.used_bytes, at + size);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, address + done, size - done, offset + (off_t)done);
        if (got < 0 || (got == 0 && size - done >= page))
            return false; /* a page past the file's end must fault, not read as zeros */
        if (got == 0)
            memset(address + done, 0, size - done);
        done = got ? done + (size_t)got : size;
    }
    return true;
}

EARLY void *heap_map(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    bool is_ours = heap.is_watched && protection == READ_WRITE;
    if (is_ours && heap.start && flags == (MAP_PRIVATE | MAP_FIXED) &&
        fill(address, size, fd, offset))
        return address;
    if (is_ours && heap.start && flags == (FRESH | MAP_FIXED) && address == heap.start &&
        size == HEAP_BYTES && clear())
        return address;
    if (flags & MAP_FIXED)
        forget_if_touched(address, size);
    void *mapped = map(address, size, protection, flags, fd, offset);
    if (is_ours && flags == FRESH && size == HEAP_BYTES && mapped != MAP_FAILED) {
        heap.start = mapped;
        heap.used_bytes = 0;
        madvise(mapped, size, MADV_HUGEPAGE);
    }
    return mapped;
}

EARLY int heap_unmap(void *address, size_t size) {
    forget_if_touched(address, size);
    return (int)syscall(SYS_munmap, address, size);
}
