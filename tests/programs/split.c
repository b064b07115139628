/* Spends 60%, 30% and 10% of its CPU time in three functions. Usage: split [CPU-SECONDS] */
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;

/* A chain of dependent multiplications takes the same time wherever the loop is placed. */
#define SPIN(rounds) \
    do { \
        unsigned long value = sink; \
        for (unsigned long i = 0; i < (rounds); i++) \
            value = value * value + i; \
        sink = value; \
    } while (0)

KEEP void sixty(unsigned long unit)
{
    SPIN(6 * unit);
}

KEEP void thirty(unsigned long unit)
{
    SPIN(3 * unit);
}

KEEP void ten(unsigned long unit)
{
    SPIN(unit);
}

KEEP void work(unsigned long unit)
{
    sixty(unit);
    thirty(unit);
    ten(unit);
    sink++;
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 60;
    /* Rounds vary in length, so that they cannot fall in step with the sampling clock. */
    for (unsigned long round = 0; (double)clock() < seconds * CLOCKS_PER_SEC; round++)
        work(800000 + round * 77777 % 400000);
    return 0;
}
