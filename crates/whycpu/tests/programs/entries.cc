// Threads that begin behind the trampoline of std::thread.
#include <chrono>
#include <ctime>
#include <map>
#include <string>
#include <thread>

volatile unsigned long sink;

__attribute__((noinline)) void fill_maps(int keys) {
    while (std::clock() < CLOCKS_PER_SEC / 2) {
        std::map<int, std::string> map;
        for (int key = 0; key < keys; key++) map[key * 7919 % 1009] = std::to_string(key);
        sink = map.size();
    }
}

__attribute__((noinline)) void doze() {
    for (;;) std::this_thread::sleep_for(std::chrono::seconds(100));
}

int main() {
    std::thread(doze).detach();
    std::thread(fill_maps, 5000).join();
}
