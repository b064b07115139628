/*
 * Calls step() 60 times while it moves between stacks, then prints "done". Build it with one of
 * -DCONTEXTS, -DASSEMBLY (x86-64) and -DSIGNAL_STACK.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

enum { COROUTINES = 3, STEPS = 20, STACK_WORDS = 16384 };

static volatile int sink;

static void leave_stack(void);

__attribute__((noipa)) void step(int leaves)
{
    if (leaves)
        leave_stack();
    sink++;
}

#ifdef SIGNAL_STACK

static void leave_stack(void)
{
    raise(SIGUSR1);
}

static void handle(int signal_number)
{
    step(0);
    sink++;
}

static void *step_with_signals(void *signal_stack)
{
    sigaltstack(signal_stack, NULL);
    for (int i = 0; i < COROUTINES * STEPS / 2; i++)
        step(1);
    return NULL;
}

/* The handler's stack is part of the first thread's, and so lies above the other thread's. */
static void run(void)
{
    void *words[STACK_WORDS];
    stack_t signal_stack = {.ss_sp = words, .ss_size = sizeof words};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, step_with_signals, &signal_stack);
    pthread_join(thread, NULL);
}

#else

static _Alignas(16) void *stacks[COROUTINES][STACK_WORDS];
static int current;

static void take_steps(void)
{
    for (int i = 0; i < STEPS; i++)
        step(1);
    leave_stack();
}

#ifdef CONTEXTS

static ucontext_t scheduler, coroutines[COROUTINES];

static void prepare(void)
{
    getcontext(&coroutines[current]);
    coroutines[current].uc_stack = (stack_t){.ss_sp = stacks[current], .ss_size = sizeof *stacks};
    makecontext(&coroutines[current], take_steps, 0);
}

#else

static void **scheduler, **coroutines[COROUTINES];

void swap_stacks(void ***from, void ***to);
#define swapcontext swap_stacks
__asm__(".text; swap_stacks:"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov (%rsi), %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

static void prepare(void)
{
    stacks[current][STACK_WORDS - 2] = take_steps;
    coroutines[current] = &stacks[current][STACK_WORDS - 2 - 6];
}

#endif

static void leave_stack(void)
{
    swapcontext(&coroutines[current], &scheduler);
}

static void run(void)
{
    for (current = 0; current < COROUTINES; current++)
        prepare();
    for (int round = 0; round <= STEPS; round++)
        for (current = 0; current < COROUTINES; current++)
            swapcontext(&scheduler, &coroutines[current]);
}

#endif

__attribute__((noipa)) void idle(void)
{
}

int main(void)
{
    idle();
    run();
    idle();
    puts("done");
    return 0;
}
