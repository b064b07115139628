/* Runs each library that it is given, at one address in turn. With -DPLUGIN=name, is such a
 * library. */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#ifdef PLUGIN
static volatile unsigned long sink;

__attribute__((noinline)) void PLUGIN(void)
{
    for (unsigned long i = 0; i < 100000; i++)
        sink += i;
}

void enter(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;)
        PLUGIN();
}
#else
int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        void (*enter)(void) = (void (*)(void))dlsym(library, "enter");
        fprintf(stderr, "enter at %p\n", (void *)enter);
        enter();
        dlclose(library);
    }
    return 0;
}
#endif
