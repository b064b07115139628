/* A 32-bit x86 program without libc. On x86-64 its calls' numbers mean writev, fstat and write. */
static int call(int number, const void *argument)
{
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(argument), "c"(0) : "memory");
    return result;
}

void _start(void)
{
    enum { EXIT = 1, OPEN = 5, GETPID = 20 };
    call(GETPID, 0);
    call(OPEN, "/missing/32");
    call(EXIT, 0);
}
