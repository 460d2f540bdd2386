// Deeply inlined templates, a lambda, a virtual call and an exception.
#include <algorithm>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace shop {
struct Item {
    virtual ~Item() = default;
    virtual long price(int count) const;
};

long Item::price(int count) const {
    if (count > 100) throw std::range_error("too many");
    return 3 * count;
}

__attribute__((noinline)) long total(const Item &item, int count) {
    std::map<std::string, long> prices;
    std::vector<long> sorted;
    for (int i = 0; i < count; i++) prices[std::to_string(i)] = item.price(i);
    for (const auto &[name, price] : prices) sorted.push_back(price + static_cast<long>(name.size()));
    std::sort(sorted.begin(), sorted.end(), [](long a, long b) { return a % 7 < b % 7; });
    return sorted.front();
}
}

int main(int argc, char **) {
    return shop::total(shop::Item(), argc + 5) < 0;
}
