// Looks up products in a thread for ever. The argument plants a problem: `copy` or `throw`.
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

using Prices = std::map<std::string, long>;

struct Catalog {
    Prices prices;
    std::string mode;

    __attribute__((noinline)) long price_of(const std::string &name) const {
        if (mode != "copy") return prices.count(name);
        long found = Prices(prices).count(name); // planted
        return found;
    }

    __attribute__((noinline)) long parse_quantity(const std::string &text) const {
        try {
            return std::stol(text); // planted
        } catch (const std::invalid_argument &) {
            return 0;
        }
    }
};

int main(int count, char **words) {
    Catalog catalog{{}, count > 1 ? words[1] : ""};
    for (int number = 0; number < 500; number++) catalog.prices["a product with a long name " + std::to_string(number)] = number;
    std::puts("ready");
    std::fflush(stdout);
    std::thread([&] {
        for (volatile long sum = 0;;)
            sum = sum + catalog.price_of(std::to_string(sum % 500)) + catalog.parse_quantity(catalog.mode == "throw" ? "few" : "3");
    }).join();
}
