/* Makes a known number of calls: probed MODE [COUNT]. The mode "wait" takes the rest after a line.
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PROBED __attribute__((noipa))

enum { THREADS = 4 };

static volatile int sink;
static int count;
static jmp_buf escape;

PROBED void tick(void)
{
    sink++;
}

PROBED void tick_twice(void)
{
    tick();
    tick();
    sink++;
}

PROBED void nap(void)
{
    usleep(2500);
    sink++;
}

PROBED int fib(int n)
{
    if (n < 2)
        return n;
    sink = fib(n - 1);
    int first = sink;
    sink = fib(n - 2);
    return first + sink;
}

PROBED void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    sink++;
}

PROBED void count_down(volatile int *left)
{
    while (--*left) {
    }
}

PROBED void leap(int depth, int jumps)
{
    if (depth > 1)
        leap(depth - 1, jumps);
    else if (jumps)
        longjmp(escape, 1);
    sink++;
}

static void *tick_often(void *unused)
{
    for (int i = 0; i < count; i++)
        tick();
    return NULL;
}

static void tick_in_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, tick_often, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *run_again(void *arguments)
{
    execv("/proc/self/exe", arguments);
    return NULL;
}

static void exec_in_thread(char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_again, arguments);
    pthread_join(thread, NULL);
}

static void *tick_after_a_line(void *unused)
{
    getchar();
    return tick_often(NULL);
}

static void tick_and_leave_a_thread(void)
{
    tick_often(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, tick_after_a_line, NULL);
    pthread_exit(NULL);
}

/* A pause follows the calls that never return, which must not count towards those that do. */
static void leap_then_return(void)
{
    if (!setjmp(escape))
        leap(3, 1);
    usleep(600000);
    leap(3, 0);
}

static void print_cost(void (*call)(void))
{
    struct timespec start, end;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (int i = 0; i < count; i++)
        call();
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
    printf("cost %f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / count);
}

static void ask_parent(void)
{
    sink = getppid();
}

static void measure_text(void)
{
    const char *volatile text = "text";
    sink = (int)strlen(text);
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "wait")) {
        puts("ready");
        fflush(stdout);
        getchar();
        argc--;
        argv++;
    }
    const char *mode = argv[1];
    count = argc > 2 ? atoi(argv[2]) : 0;
    void (*repeated)(void) = !strcmp(mode, "tick")      ? tick
                             : !strcmp(mode, "twice")   ? tick_twice
                             : !strcmp(mode, "nap")     ? nap
                             : !strcmp(mode, "getppid") ? ask_parent
                             : !strcmp(mode, "strlen")  ? measure_text
                                                        : NULL;
    if (repeated)
        print_cost(repeated);
    else if (!strcmp(mode, "threads"))
        tick_in_threads();
    else if (!strcmp(mode, "exec"))
        exec_in_thread(argv + 1);
    else if (!strcmp(mode, "orphan"))
        tick_and_leave_a_thread();
    else if (!strcmp(mode, "fib"))
        fib(count);
    else if (!strcmp(mode, "descend"))
        descend(count);
    else if (!strcmp(mode, "count_down"))
        count_down(&count);
    else if (!strcmp(mode, "leap"))
        leap_then_return();
    return 0;
}
