// Of 30 calls to shop::check, 10 throw.
#include <cstdio>

namespace shop
{
__attribute__((noipa)) int check(int item)
{
    if (item % 3 == 0)
        throw item;
    return item + 1;
}

__attribute__((noipa)) int forward(int item)
{
    return check(item);
}
} // namespace shop

int main()
{
    int caught = 0;
    for (int item = 0; item < 30; item++) {
        try {
            shop::forward(item);
        } catch (int) {
            caught++;
        }
    }
    std::printf("caught %d\n", caught);
}
