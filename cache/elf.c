#include "cache/elf.h"

#include <elf.h>
#include <stdalign.h>

#if defined(__x86_64__)
#define HOST_MACHINE EM_X86_64
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define HOST_MACHINE EM_AARCH64
#else
#error "CUDA hosts are x86-64 or little-endian AArch64"
#endif

#define NAMES                                                                                      \
    "\0kfarm_image\0kfarm_image_size\0kfarm_meta\0kfarm_meta_size"                                 \
    "\0.dynsym\0.dynstr\0.hash\0.dynamic\0.rodata"

enum { IMAGE = 1, IMAGE_SIZE, META, META_SIZE, SYMBOL_COUNT };
enum { DYNSYM = 1, DYNSTR, HASH, DYNAMIC, RODATA, SECTION_COUNT };
enum { LARGEST_PAGE_BYTES = 65536 };

/* All of the file up to the image, which the metadata follows. An offset is also an address. */
struct head {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Shdr sections[SECTION_COUNT];
    Elf64_Sym symbols[SYMBOL_COUNT];
    Elf64_Dyn dynamic[6];
    Elf64_Word hash[3 + SYMBOL_COUNT];
    char names[sizeof NAMES];
    alignas(64) uint64_t image_size;
    uint64_t meta_size;
};

#define AT(member) offsetof(struct head, member)
#define SIZE(member) sizeof(((struct head *)0)->member)

/* Where the nth string of NAMES starts. */
static Elf64_Word name_at(int nth) {
    Elf64_Word at = 0;
    while (nth--)
        at += strlen(&NAMES[at]) + 1;
    return at;
}

static void set_header(Elf64_Ehdr *header) {
    *header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = HOST_MACHINE,
        .e_version = EV_CURRENT,
        .e_phoff = AT(segments),
        .e_shoff = AT(sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = SIZE(segments) / sizeof(Elf64_Phdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = SECTION_COUNT,
        .e_shstrndx = DYNSTR,
    };
}

/* The segment is writable because glibc before 2.35 relocates the dynamic section in place. Without
 * PT_GNU_STACK the loader would make the host's stack executable. */
static void set_segments(struct head *head, size_t total) {
    const Elf64_Word flags = PF_R | PF_W;
    head->segments[0] = (Elf64_Phdr){PT_LOAD, flags, 0, 0, 0, total, total, LARGEST_PAGE_BYTES};
    head->segments[1] = (Elf64_Phdr){PT_DYNAMIC,  flags,         AT(dynamic),   AT(dynamic),
                                     AT(dynamic), SIZE(dynamic), SIZE(dynamic), 8};
    head->segments[2] = (Elf64_Phdr){.p_type = PT_GNU_STACK, .p_flags = flags, .p_align = 16};
}

static void set_section(struct head *head, int index, Elf64_Word type, size_t at, size_t size,
                        Elf64_Word link, size_t entry_size) {
    head->sections[index] = (Elf64_Shdr){.sh_name = name_at(SYMBOL_COUNT - 1 + index),
                                         .sh_type = type,
                                         .sh_flags = SHF_ALLOC,
                                         .sh_addr = at,
                                         .sh_offset = at,
                                         .sh_size = size,
                                         .sh_link = link,
                                         .sh_info = type == SHT_DYNSYM, /* the first global */
                                         .sh_addralign = 8,
                                         .sh_entsize = entry_size};
}

/* The hash table has one bucket, whose chain runs down through every symbol. */
static void set_symbol(struct head *head, int index, size_t at, size_t size) {
    head->symbols[index] = (Elf64_Sym){.st_name = name_at(index),
                                       .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                                       .st_shndx = RODATA,
                                       .st_value = at,
                                       .st_size = size};
    head->hash[3 + index] = index - 1;
}

static void set_tables(struct head *head) {
    const Elf64_Dyn dynamic[] = {{DT_HASH, {AT(hash)}},
                                 {DT_SYMTAB, {AT(symbols)}},
                                 {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                 {DT_STRTAB, {AT(names)}},
                                 {DT_STRSZ, {sizeof NAMES}}};
    memcpy(head->dynamic, dynamic, sizeof dynamic);
    memcpy(head->names, NAMES, sizeof NAMES);
    head->hash[0] = 1;
    head->hash[1] = SYMBOL_COUNT;
    head->hash[2] = SYMBOL_COUNT - 1;
    set_section(head, DYNSYM, SHT_DYNSYM, AT(symbols), SIZE(symbols), DYNSTR, sizeof(Elf64_Sym));
    set_section(head, DYNSTR, SHT_STRTAB, AT(names), SIZE(names), 0, 0);
    set_section(head, HASH, SHT_HASH, AT(hash), SIZE(hash), DYNSYM, sizeof(Elf64_Word));
    set_section(head, DYNAMIC, SHT_DYNAMIC, AT(dynamic), SIZE(dynamic), DYNSTR, sizeof(Elf64_Dyn));
}

void elf_write(struct buf *out, struct bytes image, struct bytes meta) {
    struct head head;
    memset(&head, 0, sizeof head); /* padding too: equal inputs give equal files */
    size_t total = sizeof head + image.size + meta.size;
    set_header(&head.header);
    set_segments(&head, total);
    set_tables(&head);
    set_section(&head, RODATA, SHT_PROGBITS, AT(image_size), total - AT(image_size), 0, 0);
    set_symbol(&head, IMAGE, sizeof head, image.size);
    set_symbol(&head, IMAGE_SIZE, AT(image_size), sizeof(uint64_t));
    set_symbol(&head, META, sizeof head + image.size, meta.size);
    set_symbol(&head, META_SIZE, AT(meta_size), sizeof(uint64_t));
    head.image_size = image.size;
    head.meta_size = meta.size;
    buf_truncate(out, 0);
    buf_append(out, &head, sizeof head);
    buf_append(out, image.data, image.size);
    buf_append(out, meta.data, meta.size);
}

bool elf_read(struct bytes file, struct bytes *image, struct bytes *meta) {
    struct head head;
    if (file.size < sizeof head)
        return false;
    memcpy(&head, file.data, sizeof head);
    size_t rest = file.size - sizeof head;
    if (memcmp(head.header.e_ident, ELFMAG, SELFMAG) != 0 || head.image_size > rest ||
        head.meta_size != rest - head.image_size)
        return false;
    *image = (struct bytes){file.data + sizeof head, head.image_size};
    *meta = (struct bytes){image->data + image->size, head.meta_size};
    return true;
}

#define LIBRARY_MARK "kfarm-library-1"

struct tail {
    uint64_t meta_size;
    char mark[sizeof LIBRARY_MARK];
};

void elf_write_library(struct buf *out, struct bytes library, struct bytes meta) {
    struct tail tail = {meta.size, LIBRARY_MARK};
    buf_truncate(out, 0);
    buf_append(out, library.data, library.size);
    buf_append(out, meta.data, meta.size);
    buf_append(out, &tail, sizeof tail);
}

bool elf_read_library(struct bytes file, struct bytes *library, struct bytes *meta) {
    struct tail tail;
    if (file.size < sizeof tail)
        return false;
    size_t rest = file.size - sizeof tail;
    memcpy(&tail, file.data + rest, sizeof tail);
    if (memcmp(tail.mark, LIBRARY_MARK, sizeof tail.mark) != 0 || tail.meta_size > rest)
        return false;
    *library = (struct bytes){file.data, rest - tail.meta_size};
    *meta = (struct bytes){file.data + library->size, tail.meta_size};
    return true;
}
