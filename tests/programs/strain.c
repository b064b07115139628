/*
 * Loads and mishaps for a profiler. Usage: strain MODE [AMOUNT]
 * A hit is one call of getppid, which nothing else here makes.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum { WALK_DEPTH = 20, PAGE = 4096 };

static volatile unsigned long sink;
static long amount;
static char **words;

KEEP void hit(void)
{
    sink += syscall(SYS_getppid);
}

/* Each of the four is a frame of its own, and two bits of `path` choose the next. */
static void (*const turns[4])(uint64_t path, int depth);
#define TURN(name) \
    KEEP void name(uint64_t path, int depth) \
    { \
        if (depth) \
            turns[path % 4](path / 4, depth - 1); \
        else \
            hit(); \
        sink++; \
    }
TURN(north)
TURN(east)
TURN(south)
TURN(west)
static void (*const turns[4])(uint64_t, int) = {north, east, south, west};

static void step_hit(long number)
{
    hit();
}

/* A stack that has not been seen before. */
static void step_wander(long number)
{
    north((uint64_t)number * 0x9e3779b97f4a7c15 >> 20, WALK_DEPTH);
}

static void *hit_under_name(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "task-%ld", (long)number);
    prctl(PR_SET_NAME, name);
    hit();
    return NULL;
}

static pthread_t start(void *(*run)(void *), long number)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&thread, &small, run, (void *)number) != 0)
        abort();
    return thread;
}

/* A thread with a name of its own, as a JVM gives them. */
static void step_thread(long number)
{
    pthread_join(start(hit_under_name, number), NULL);
}

static void step_rename(long number)
{
    hit_under_name((void *)number);
}

static void map_code(void *address, long page)
{
    static int fd;
    fd = fd ?: open("/proc/self/exe", O_RDONLY);
    if (mmap(address, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | (address ? MAP_FIXED : 0), fd,
             page * PAGE) == MAP_FAILED)
        abort();
}

/* A child that inherits as many mappings as a server has libraries. */
static void step_fork(long number)
{
    for (int i = 0; !number && i < 100; i++)
        map_code(NULL, 0);
    if (fork() == 0) {
        hit();
        _exit(0);
    }
    wait(NULL);
}

/* Other code at the same address, as when plugins take turns. */
static void step_remap(long number)
{
    static void *place;
    place = place ?: mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    map_code(place, number % 2);
    hit();
}

/* For each line of input, takes that many steps of one hit each, and answers with the total. */
static void take_steps(void (*step)(long))
{
    long done = 0;
    puts("0");
    for (long count; fflush(stdout) == 0 && scanf("%ld", &count) == 1; printf("%ld\n", done))
        while (count--)
            step(done++);
}

KEEP void spin(long microseconds)
{
    for (clock_t end = clock() + microseconds; clock() < end;)
        for (int i = 0; i < 10000; i++)
            sink++;
}

/* Becomes itself again AMOUNT times, from a thread that is not the main one every other time. */
static void *exec_again(void *unused)
{
    char left[24];
    snprintf(left, sizeof left, "%ld", amount - 1);
    spin(2000);
    if (amount)
        execl(words[0], words[0], "exec", left, NULL);
    exit(0);
}

static void exec_chain(void)
{
    if (amount % 2)
        pthread_join(start(exec_again, 0), NULL);
    exec_again(NULL);
}

static pthread_barrier_t gate;

static void *hit_when_released(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&gate);
        hit();
        pthread_barrier_wait(&gate);
    }
}

/* One hit in each of AMOUNT threads. */
static void step_crowd(long number)
{
    if (!number)
        pthread_barrier_init(&gate, NULL, amount + 1);
    for (long i = 0; !number && i < amount; i++)
        start(hit_when_released, i);
    pthread_barrier_wait(&gate);
    pthread_barrier_wait(&gate);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*step)(long);
    } modes[] = {{"hit", step_hit},      {"wander", step_wander}, {"thread", step_thread},
                 {"fork", step_fork},    {"remap", step_remap},   {"crowd", step_crowd},
                 {"rename", step_rename}};
    words = argv;
    amount = argc > 2 ? atol(argv[2]) : 0;
    if (argc > 1 && strcmp(argv[1], "exec") == 0)
        exec_chain();
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            take_steps(modes[i].step);
            return 0;
        }
    }
    return 2;
}
