/* Preloaded, it holds a program back before main until the program is told to end. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((constructor)) static void wait_for_termination(void)
{
    sigset_t signals;
    int received;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    fprintf(stderr, "ready %d\n", getpid());
    sigwait(&signals, &received);
}
