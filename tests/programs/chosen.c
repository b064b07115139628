/* A library whose function `chosen` is an IFUNC, or with -DCALLER a program that calls it. */
#ifdef CALLER
#include <time.h>

void chosen(void);

int main(void)
{
    while (clock() < 60 * CLOCKS_PER_SEC)
        chosen();
    return 0;
}
#else
static volatile unsigned long sink;

static void variant(void)
{
    for (unsigned long i = 0; i < 100000; i++)
        sink += i;
}

static void (*resolve(void))(void)
{
    return variant;
}

void chosen(void) __attribute__((ifunc("resolve")));
#endif
