/* cicc, the device compiler, maps its heap itself and never asks for huge pages, so glibc's tunable
 * for them does not reach it. This asks in its place. With CUTLASS it spares a million page faults,
 * and takes a seventh more memory. */
#include <errno.h>
#include <sys/mman.h>

#include "compilers/observer/file_tracer/file_tracer.h"

enum { HUGE_PAGE_BYTES = 2 * 1024 * 1024 };

/* It makes the system call itself: looking up libc's mmap could allocate, within the allocator. */
void *huge_mmap(void *address, size_t size, int protection, int flags, int fd,
                off_t offset) __asm__("mmap");
void *huge_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    void *memory = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    int saved = errno;
    if (memory != MAP_FAILED && (flags & MAP_ANONYMOUS) && size >= HUGE_PAGE_BYTES &&
        get_journal() && get_journal()->wants_huge_pages)
        madvise(memory, size, MADV_HUGEPAGE);
    errno = saved;
    return memory;
}
