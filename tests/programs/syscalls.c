/* Makes known system calls: syscalls MODE. The mode "wait" takes the next after a line. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;

/* Far from all else, so that nothing has touched its page before the kernel reads it. */
static const struct {
    char before[1 << 17], path[32], after[1 << 17];
} untouched = {.path = "/missing/untouched"};

__attribute__((noipa)) void ask_parent(void)
{
    sink = getppid();
}

__attribute__((noipa)) void *ask_often(void *unused)
{
    for (int i = 0; i < 100; i++)
        ask_parent();
    return NULL;
}

static void ignore(int signal_number)
{
}

static void make_varied_calls(void)
{
    int fd = open("made \"here\"\033", O_WRONLY | O_CREAT | O_CLOEXEC, 0640);
    lseek(fd, -5, SEEK_END);
    rename("made \"here\"\033", "renamed");
    access(untouched.path, R_OK | W_OK);
    sink = mmap(NULL, 12345, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != NULL;
    signal(SIGUSR1, ignore);
    kill(getpid(), SIGUSR1);
    usleep(300000);
}

static void ask_in_family(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, ask_often, NULL);
    pid_t child = fork();
    ask_often(NULL);
    if (child == 0)
        _exit(access("/missing/child", F_OK));
    waitpid(child, NULL, 0);
    pthread_join(thread, NULL);
}

static void *run_true(void *unused)
{
    execl("/bin/true", "true", NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[1], "wait")) {
        getchar();
        argv++;
    }
    pthread_t thread;
    if (!strcmp(argv[1], "hundred")) {
        ask_often(NULL);
    } else if (!strcmp(argv[1], "flood")) {
        for (int i = 0; i < 1000; i++)
            ask_often(NULL);
    } else if (!strcmp(argv[1], "varied")) {
        make_varied_calls();
    } else if (!strcmp(argv[1], "family")) {
        ask_in_family();
    } else if (!strcmp(argv[1], "exec")) {
        pthread_create(&thread, NULL, run_true, NULL);
        pthread_join(thread, NULL);
    }
    return 7;
}
