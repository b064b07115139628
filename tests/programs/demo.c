/*
 * Something worth looking at: a pretend picture service whose threads parse requests, render
 * fractals, compress them and keep an index. It uses about one CPU. Usage: demo [SECONDS]
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The compiler may neither inline such a function nor turn its last call into a jump. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa))
#else
#define FRAME __attribute__((noinline))
#endif
#define RETURN(value) \
    do { \
        long result = (long)(value); \
        __asm__ volatile("" : "+r"(result)); \
        return result; \
    } while (0)

enum { SIDE = 96, PIXELS = SIDE * SIDE, KEYS = 6000 };

static atomic_long jobs_done;
static atomic_bool is_over;

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline unsigned next_random(unsigned *state)
{
    return *state = *state * 1664525 + 1013904223;
}

static inline int escape_time(double real, double imaginary)
{
    int steps = 0;
    for (double x = 0, y = 0; steps < 120 && x * x + y * y < 4; steps++) {
        double next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
    }
    return steps;
}

FRAME static long trace_fractal(unsigned char *pixels, double zoom)
{
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++)
            pixels[row * SIDE + column] =
                (unsigned char)escape_time((column - 64) * zoom / SIDE, (row - 48) * zoom / SIDE);
    return pixels[0];
}

FRAME static long shade_pixels(unsigned char *pixels)
{
    for (int i = 0; i < PIXELS; i++)
        pixels[i] = (unsigned char)(255 * pow(pixels[i] / 255.0, 0.45) * fabs(cos(i * 0.0001)));
    return pixels[0];
}

FRAME static long checksum(const unsigned char *bytes, size_t size)
{
    unsigned sum = ~0U;
    for (size_t i = 0; i < size * 8; i++)
        sum = (sum >> 1) ^ ((sum ^ bytes[i / 8] >> i % 8) & 1 ? 0xedb88320 : 0);
    return sum;
}

FRAME static long longest_match(const unsigned char *pixels, int at)
{
    int best = 0;
    for (int from = at > 60 ? at - 60 : 0; from < at; from++) {
        int length = 0;
        while (at + length < PIXELS && length < 12 && pixels[from + length] == pixels[at + length])
            length++;
        best = length > best ? length : best;
    }
    return best;
}

FRAME static long compress_tile(const unsigned char *pixels)
{
    long tokens = 0;
    for (int at = 0; at < PIXELS; tokens++)
        at += 1 + (int)longest_match(pixels, at);
    RETURN(tokens + checksum(pixels, PIXELS));
}

FRAME static long render_tile(unsigned *random)
{
    unsigned char pixels[PIXELS];
    trace_fractal(pixels, 2 + next_random(random) % 100 / 100.0);
    shade_pixels(pixels);
    RETURN(compress_tile(pixels));
}

FRAME static long parse_expression(const char **text);

FRAME static long parse_term(const char **text)
{
    if (**text != '(')
        RETURN(strtod(*text, (char **)text));
    ++*text;
    long value = parse_expression(text);
    ++*text;
    return value;
}

FRAME static long parse_expression(const char **text)
{
    long sum = parse_term(text);
    while (**text == '+') {
        ++*text;
        sum += parse_term(text);
    }
    return sum;
}

FRAME static long read_token(void)
{
    unsigned char token[16384];
    int fd = open("/dev/urandom", O_RDONLY);
    long size = read(fd, token, sizeof token);
    close(fd);
    RETURN(size > 0 ? checksum(token, 1024) : 0);
}

FRAME static long serve_request(unsigned *random)
{
    char request[128];
    long sum = read_token();
    for (int i = 0; i < 200; i++) {
        snprintf(request, sizeof request, "%u.5+(2.25+(3e2+%u))", next_random(random) % 999, i);
        sum += parse_expression(&(const char *){request});
    }
    return sum;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

FRAME static long rebuild_index(unsigned *random)
{
    char(*keys)[16] = malloc(KEYS * sizeof *keys);
    if (!keys)
        return 0;
    for (int i = 0; i < KEYS; i++)
        snprintf(keys[i], sizeof keys[i], "tile-%x", next_random(random));
    qsort(keys, KEYS, sizeof *keys, compare_keys);
    long first = keys[0][5];
    free(keys);
    return first;
}

/* Its share of a CPU swings between two values, so that the timeline has something to show. */
struct worker {
    const char *name;
    long (*job)(unsigned *random);
    double least, most, period;
};

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    unsigned random = (unsigned)gettid();
    double started = seconds_on(CLOCK_MONOTONIC);
    pthread_setname_np(pthread_self(), worker->name);
    while (!is_over) {
        double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        while (seconds_on(CLOCK_THREAD_CPUTIME_ID) - before < 0.004)
            jobs_done += worker->job(&random) != -1;
        double wave = pow(cos((seconds_on(CLOCK_MONOTONIC) - started) * M_PI / worker->period), 4);
        double share = worker->least + (worker->most - worker->least) * wave;
        usleep(
            (useconds_t)(1e6 * (seconds_on(CLOCK_THREAD_CPUTIME_ID) - before) * (1 / share - 1)));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    static struct worker workers[] = {
        {"render-1", render_tile, 0.20, 0.45, 11},
        {"render-2", render_tile, 0.10, 0.30, 7},
        {"network", serve_request, 0.12, 0.25, 3},
        {"indexer", rebuild_index, 0.02, 0.60, 8},
    };
    enum { COUNT = sizeof workers / sizeof *workers };
    pthread_t threads[COUNT];
    int seconds = argc > 1 ? atoi(argv[1]) : 600;
    for (int i = 0; i < COUNT; i++)
        if (pthread_create(&threads[i], NULL, run_worker, &workers[i]) != 0)
            return 1;
    for (int second = 1; second <= seconds; second++) {
        sleep(1);
        printf("%d s: %ld jobs done\n", second, (long)jobs_done);
        fflush(stdout);
    }
    is_over = 1;
    for (int i = 0; i < COUNT; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
