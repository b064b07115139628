/*
 * generator map|late|jitdump MILLISECONDS: a tiny JIT for x86-64. It runs outer, middle and inner,
 * none with a frame pointer, as first_*, and then at the same addresses as second_*. With `late` it
 * writes its map only at the end. It prints its pid.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { FUNCTION_SIZE = 32, FUNCTION_COUNT = 3 };

/* sub $8,%rsp; call the next function; add $8,%rsp; ret */
static const char caller[FUNCTION_SIZE] = "\x48\x83\xec\x08\xe8\x17\0\0\0\x48\x83\xc4\x08\xc3";
/* dec %rdi; jnz back; ret */
static const char leaf[FUNCTION_SIZE] = "\x48\xff\xcf\x75\xfb\xc3";

static char *code;
static int file, is_dump;

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void open_file(void)
{
    char path[64];
    snprintf(path, sizeof path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    const uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    if (is_dump && write(file, header, sizeof header) > 0)
        mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
}

static void describe(const char *generation)
{
    static const char *const names[] = {"outer", "middle", "inner"};
    for (size_t i = 0; i < FUNCTION_COUNT; i++) {
        const char *start = code + i * FUNCTION_SIZE;
        char name[32];
        size_t name_size = (size_t)sprintf(name, "%s_%s", generation, names[i]) + 1;
        if (!is_dump) {
            dprintf(file, "%p %x %s\n", (const void *)start, FUNCTION_SIZE, name);
            continue;
        }
        uint64_t record[16] = {
            0, now(CLOCK_MONOTONIC), 0, (uintptr_t)start, (uintptr_t)start, FUNCTION_SIZE};
        size_t size = 7 * sizeof *record + name_size + FUNCTION_SIZE;
        record[0] = size << 32;
        memcpy((char *)memcpy(record + 7, name, name_size) + name_size, start, FUNCTION_SIZE);
        if (write(file, record, size) < 0)
            exit(1);
    }
}

static inline __attribute__((always_inline)) void spin(uint64_t milliseconds)
{
    uint64_t end = now(CLOCK_PROCESS_CPUTIME_ID) + milliseconds * 1000000;
    while (now(CLOCK_PROCESS_CPUTIME_ID) < end)
        ((void (*)(long))(void *)code)(1000000);
}

__attribute__((noipa)) void first_phase(uint64_t milliseconds)
{
    spin(milliseconds);
}

__attribute__((noipa)) void second_phase(uint64_t milliseconds)
{
    spin(milliseconds);
}

int main(int argc, char **argv)
{
    int is_late = strcmp(argv[1], "late") == 0;
    is_dump = strcmp(argv[1], "jitdump") == 0;
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < FUNCTION_COUNT; i++)
        memcpy(code + i * FUNCTION_SIZE, i + 1 < FUNCTION_COUNT ? caller : leaf, FUNCTION_SIZE);
    if (!is_late) {
        open_file();
        describe("first");
    }
    fprintf(stderr, "ready %d\n", getpid());
    first_phase(strtoull(argv[2], NULL, 10));
    if (is_late)
        open_file();
    describe("second");
    second_phase(is_late ? 0 : strtoull(argv[2], NULL, 10));
    return 0;
}
