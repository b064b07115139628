/*
 * Does an exact amount of one thing in the thread "worker", while the thread "sleeper" sleeps.
 * Usage: counted loop|naps|calls|pages|getppid COUNT [wait]
 * With "wait" it creates the file "ready", and starts on SIGUSR1.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

volatile long watched;

/* Two instructions a round. */
KEEP void loop(long rounds)
{
#if defined(__aarch64__)
    __asm__ volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#endif
}

KEEP void called(void)
{
    watched = 1;
}

static void touch_pages(long count)
{
    size_t page = (size_t)getpagesize(), size = (size_t)count * page;
    volatile char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < size; offset += page)
        memory[offset] = 1;
}

static void work(const char *job, long count)
{
    if (!strcmp(job, "loop")) {
        loop(count);
    } else if (!strcmp(job, "pages")) {
        touch_pages(count);
    } else {
        while (count--) {
            if (!strcmp(job, "naps"))
                usleep(1000);
            else if (!strcmp(job, "calls"))
                called();
            else
                getppid();
        }
    }
}

static sigset_t go;
static pthread_barrier_t named;

static void *worker(void *arguments)
{
    char **argv = arguments;
    int signal_number;
    pthread_setname_np(pthread_self(), "worker");
    pthread_barrier_wait(&named);
    if (argv[3]) {
        close(creat("ready", 0644));
        sigwait(&go, &signal_number);
    }
    work(argv[1], atol(argv[2]));
    return NULL;
}

static void *sleeper(void *unused)
{
    pthread_setname_np(pthread_self(), "sleeper");
    pthread_barrier_wait(&named);
    for (;;)
        usleep(200000);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    sigaddset(&go, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &go, NULL);
    pthread_barrier_init(&named, NULL, 2);
    pthread_t working, sleeping;
    pthread_create(&sleeping, NULL, sleeper, NULL);
    pthread_create(&working, NULL, worker, argv);
    pthread_join(working, NULL);
    return 0;
}
