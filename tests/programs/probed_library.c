/* With -DLIBRARY, a function that ends by jumping into another library. Without, 20 calls of it. */
#include <unistd.h>

int rest(void);

#ifdef LIBRARY

int rest(void)
{
    return usleep(2500);
}

#else

int main(void)
{
    for (int i = 0; i < 20; i++)
        rest();
    return 0;
}

#endif
