#include "core/loop/observe/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The index of the first whose address is not lower. */
static size_t place_of(const struct symbols *symbols, uintptr_t address)
{
    size_t low = 0, high = symbols->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (symbols->all[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct symbol *find(const struct symbols *symbols, uintptr_t address)
{
    size_t at = place_of(symbols, address);
    return at < symbols->count && symbols->all[at].address == address ? &symbols->all[at] : NULL;
}

int tl__symbols_want(struct symbols *symbols, uintptr_t address)
{
    if (find(symbols, address))
        return 0;
    if (symbols->count == symbols->capacity) {
        size_t capacity = 2 * symbols->capacity + 16;
        struct symbol *all = realloc(symbols->all, capacity * sizeof *all);
        if (!all)
            return -ENOMEM;
        symbols->all = all;
        symbols->capacity = capacity;
    }
    size_t at = place_of(symbols, address);
    struct symbol *symbol = &symbols->all[at];
    memmove(symbol + 1, symbol, (symbols->count++ - at) * sizeof *symbol);
    symbol->address = address;
    (void)snprintf(symbol->name, sizeof symbol->name, "0x%" PRIxPTR, address);
    return 0;
}

const char *tl__symbols_name(const struct symbols *symbols, uintptr_t address)
{
    return find(symbols, address)->name;
}

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

static bool read_section(int fd, const Elf64_Ehdr *file, size_t index, Elf64_Shdr *out)
{
    return read_at(fd, out, sizeof *out, file->e_shoff + index * sizeof *out);
}

static void read_name(int fd, uint64_t offset, struct symbol *symbol)
{
    char name[sizeof symbol->name] = "";
    if (pread(fd, name, sizeof name - 1, (off_t)offset) > 0 && *name)
        memcpy(symbol->name, name, sizeof name);
}

static void search_table(struct symbols *symbols, int fd, uintptr_t base, const Elf64_Shdr *table,
                         const Elf64_Shdr *strings)
{
    Elf64_Sym entries[256];
    for (uint64_t done = 0; done < table->sh_size; done += sizeof entries) {
        size_t size =
            table->sh_size - done < sizeof entries ? table->sh_size - done : sizeof entries;
        if (!read_at(fd, entries, size, table->sh_offset + done))
            return;
        for (const Elf64_Sym *entry = entries; entry < entries + size / sizeof *entry; entry++) {
            struct symbol *symbol = find(symbols, base + entry->st_value);
            if (symbol && ELF64_ST_TYPE(entry->st_info) == STT_FUNC)
                read_name(fd, strings->sh_offset + entry->st_name, symbol);
        }
    }
}

static void search_file(struct symbols *symbols, int fd, uintptr_t base)
{
    Elf64_Ehdr file;
    Elf64_Shdr table, strings;
    if (!read_at(fd, &file, sizeof file, 0) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
        return;
    for (size_t i = 0; i < file.e_shnum && read_section(fd, &file, i, &table); i++)
        if ((table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) &&
            read_section(fd, &file, table.sh_link, &strings))
            search_table(symbols, fd, base, &table, &strings);
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address)
{
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *arg)
{
    (void)size;
    struct symbols *symbols = arg;
    bool is_program = !object->dlpi_name || !*object->dlpi_name;
    const char *name = is_program ? program_invocation_name : object->dlpi_name;
    const char *slash = strrchr(name, '/');
    bool holds_any = false;
    for (size_t i = 0; i < symbols->count; i++) {
        struct symbol *symbol = &symbols->all[i];
        if (!holds(object, symbol->address))
            continue;
        holds_any = true;
        (void)snprintf(symbol->name, sizeof symbol->name, "%.200s+0x%" PRIxPTR,
                       slash ? slash + 1 : name, symbol->address - object->dlpi_addr);
    }
    int fd = holds_any ? open(is_program ? "/proc/self/exe" : name, O_RDONLY | O_CLOEXEC) : -1;
    if (fd >= 0) {
        search_file(symbols, fd, object->dlpi_addr);
        close(fd);
    }
    return 0;
}

void tl__symbols_resolve(struct symbols *symbols)
{
    (void)dl_iterate_phdr(search_object, symbols);
}
