// Of 30 calls to shop::check, 10 throw. Of 6 calls to qsort, 2 are left by an exception.
#include <cstdio>
#include <cstdlib>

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

__attribute__((noipa)) int delegate(int (*action)(int), int item)
{
    return action(item);
}

template <typename Item> __attribute__((noipa)) Item twice(Item item)
{
    return item;
}

template <typename Item> struct box {
};

__attribute__((noipa)) int twice_more(int item)
{
    return item;
}
} // namespace shop

static int compare(const void *first, const void *second)
{
    if (*static_cast<const int *>(first) % 3 == 0)
        throw 0;
    return 0;
}

static void sort_pairs()
{
    for (int item = 0; item < 6; item++) {
        int pair[] = {item, item};
        try {
            std::qsort(pair, 2, sizeof item, compare);
        } catch (int) {
            continue;
        }
    }
}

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
    sort_pairs();
    shop::twice(shop::twice(shop::twice_more(1)));
    shop::twice(shop::box<int>());
    std::printf("caught %d\n", caught);
}
