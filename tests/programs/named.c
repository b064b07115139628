/* One of each thing that is hard to name. Usage: named [CPU-SECONDS [leave]] */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline, used))

static volatile unsigned long sink;
static double seconds = 60;

static inline __attribute__((always_inline)) void innermost(void)
{
    for (unsigned long i = 0; i < 100000; i++)
        sink = sink * 3 + i;
}

static inline __attribute__((always_inline)) void middle(void)
{
    innermost();
    sink++;
}

KEEP static void private_loop(void)
{
    middle();
}

KEEP void __internal_name(void)
{
    private_loop();
    sink++;
}
void public_name(void) __attribute__((weak, alias("__internal_name")));

/* Assembly with neither a type nor a size. */
__asm__(".text\nbare_label:\n nop\n nop\n ret\n");

KEEP static void *run(void *unused)
{
    puts("running");
    fflush(stdout);
    while ((double)clock() < seconds * CLOCKS_PER_SEC)
        public_name();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        seconds = strtod(argv[1], NULL);
    pthread_t thread;
    if (argc > 2 && strcmp(argv[2], "leave") == 0 && pthread_create(&thread, NULL, run, NULL) == 0)
        pthread_exit(NULL);
    run(NULL);
    return 0;
}
