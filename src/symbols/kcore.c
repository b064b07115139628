#include "symbols/kcore.h"

#include "base/file.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

/* The file is as large as the address space and cannot be mapped, so libelf is of no help. */
static bool read_segment(int fd, uint64_t address, void *bytes, size_t size)
{
    Elf64_Ehdr header;
    if (!file_read_at(fd, &header, sizeof header, 0))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!file_read_at(fd, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
            return false;
        uint64_t distance = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && distance < segment.p_filesz &&
            size <= segment.p_filesz - distance)
            return file_read_at(fd, bytes, size, segment.p_offset + distance);
    }
    errno = EFAULT;
    return false;
}

bool kcore_read(uint64_t address, void *bytes, size_t size, struct error *error)
{
    int fd = file_open_regular(KCORE_PATH);
    bool is_read = (fd >= 0 && read_segment(fd, address, bytes, size)) ||
                   error_set_errno(error, errno, "cannot read " KCORE_PATH);
    if (fd >= 0)
        close(fd);
    return is_read;
}
