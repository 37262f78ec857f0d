#include "driver/dynamic.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 64, MOST_ENTRIES = 512, MOST_TEXT_BYTES = 32 * 1024 };

/* Zeroed past what the file has, which reads as PT_NULL and DT_NULL. */
struct tables {
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Dyn entries[MOST_ENTRIES];
};

static bool read_at(int fd, uint64_t offset, uint64_t size, void *into, size_t room) {
    size = size < room ? size : room;
    return pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool read_tables(int fd, const Elf64_Ehdr *header, struct tables *tables) {
    if (!read_at(fd, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), tables->segments,
                 sizeof tables->segments))
        return false;
    for (const Elf64_Phdr *at = tables->segments; at < tables->segments + MOST_SEGMENTS; at++)
        if (at->p_type == PT_DYNAMIC)
            return read_at(fd, at->p_offset, at->p_filesz, tables->entries, sizeof tables->entries);
    return true;
}

static uint64_t offset_of(const struct tables *tables, uint64_t address) {
    for (const Elf64_Phdr *at = tables->segments; at < tables->segments + MOST_SEGMENTS; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return address - at->p_vaddr + at->p_offset;
    return 0;
}

static const char *read_text(int fd, uint64_t offset, struct arena *arena) {
    char text[MOST_TEXT_BYTES];
    ssize_t got = pread(fd, text, sizeof text, (off_t)offset);
    return arena_copy(arena, text, got > 0 ? strnlen(text, (size_t)got) : 0);
}

static void read_entries(int fd, const struct tables *tables, struct arena *arena,
                         struct dynamic *dynamic) {
    const Elf64_Dyn *end = tables->entries;
    uint64_t texts = 0;
    for (; end < tables->entries + MOST_ENTRIES && end->d_tag != DT_NULL; end++)
        texts = end->d_tag == DT_STRTAB ? offset_of(tables, end->d_un.d_ptr) : texts;
    const char **needed = arena_alloc(arena, end - tables->entries, sizeof *needed);
    dynamic->needed.items = needed;
    for (const Elf64_Dyn *at = tables->entries; at < end; at++) {
        const char **text = at->d_tag == DT_NEEDED    ? &needed[dynamic->needed.count++]
                            : at->d_tag == DT_RPATH   ? &dynamic->rpath
                            : at->d_tag == DT_RUNPATH ? &dynamic->runpath
                                                      : NULL;
        if (text)
            *text = read_text(fd, texts + at->d_un.d_val, arena);
    }
}

bool dynamic_read(const char *path, struct arena *arena, struct dynamic *dynamic) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    Elf64_Ehdr header;
    struct tables tables = {0};
    bool ok = read_at(fd, 0, sizeof header, &header, sizeof header) &&
              memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
              header.e_ident[EI_CLASS] == ELFCLASS64 && read_tables(fd, &header, &tables);
    if (ok) {
        *dynamic = (struct dynamic){.machine = header.e_machine};
        read_entries(fd, &tables, arena, dynamic);
    }
    close(fd);
    return ok;
}
