// A unit full of templates, and with -DUNITS a main() that runs such units. Usage: templates
// SECONDS
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <regex>
#include <sstream>
#include <unordered_map>
#include <vector>

using Job = size_t (*)();
std::vector<Job> &jobs();

#ifdef UNITS
std::vector<Job> &jobs()
{
    static std::vector<Job> all;
    return all;
}

int main(int, char **argv)
{
    size_t total = 0;
    while (std::clock() < std::atof(argv[1]) * CLOCKS_PER_SEC)
        for (Job job : jobs())
            total += job();
    return total == 0;
}
#else
namespace
{

// A type of this unit's own keeps the linker from merging the units' code.
struct Traits : std::regex_traits<char> {
};
struct Count {
    size_t value;
};

size_t count_words()
{
    std::basic_regex<char, Traits> pattern("([a-z]+)_([0-9]{1,3})");
    std::map<std::string, Count> sorted;
    std::unordered_map<std::string, Count> hashed;
    for (int i = 0; i < 300; i++) {
        std::ostringstream text;
        text << "word_" << i * 7919 % 1000;
        std::string word = text.str();
        std::smatch match;
        if (std::regex_search(word, match, pattern))
            sorted[match[2]].value += ++hashed[match[1]].value;
    }
    return sorted.size();
}

const bool is_registered = (jobs().push_back(count_words), true);

} // namespace
#endif
