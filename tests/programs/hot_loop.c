/* Spends its time on known lines, which the tests find by their comments. Argument: CPU seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

volatile unsigned long divisor = 7, sink;

static inline __attribute__((always_inline)) unsigned long scramble(unsigned long value)
{
    return (value | 1UL << 60) / divisor / divisor / divisor / divisor; /* the hot line */
}

__attribute__((noinline, cold)) void complain(void)
{
    puts("the divisor is huge");
}

__attribute__((noinline)) void hot_loop(long rounds)
{
    unsigned long value = 1;
    for (long i = 0; i < rounds; i++) {
        value = scramble(value); /* the inlining line */
        if (value == 42) {
            complain();
            sink = 1;
        }
    }
    sink = value;
}

int main(int argc, char **argv)
{
    static char block[1 << 20];
    double seconds = argc > 1 ? strtod(argv[1], NULL) : 0.3;
    while ((double)clock() / CLOCKS_PER_SEC < seconds) {
        hot_loop(20000); /* the calling line */
        sink = (unsigned long)memchr(block, (int)divisor, sizeof block);
    }
    return 0;
}
