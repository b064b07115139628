// Code from the standard library, much of it inlined. Built for its debug info rather than to run.
#include <algorithm>
#include <cstdio>
#include <map>
#include <vector>

namespace shop
{

struct Ledger {
    std::map<int, std::vector<long>> entries;

    __attribute__((noinline)) void add(int account, long amount)
    {
        entries[account].push_back(amount);
    }

    __attribute__((noinline)) void add(int account)
    {
        add(account, account * 3L);
        add(account, -1);
    }

    template <typename Order> __attribute__((noinline)) long first(int account, Order order)
    {
        std::vector<long> &amounts = entries.at(account);
        std::sort(amounts.begin(), amounts.end(), order);
        return amounts.front();
    }
};

} // namespace shop

int main(int argc, char **)
{
    shop::Ledger ledger;
    auto fill = [&](int count) __attribute__((noinline))
    {
        for (int i = 0; i < count; i++)
            ledger.entries[i % 7].push_back(i);
    };
    fill(argc * 100);
    ledger.add(argc);
    std::printf("%ld\n", ledger.first(1, [](long a, long b) { return a % 13 < b % 13; }));
}
