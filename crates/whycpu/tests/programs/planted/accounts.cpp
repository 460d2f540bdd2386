// Transfers between two accounts. With an argument, each locks its own account first, and they deadlock.
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

struct Account {
    std::mutex lock;
    long balance = 0;
};

static Account savings, checking;
static std::atomic<int> holders;

static void meet() {
    for (holders++; holders < 2;) std::this_thread::yield();
}

[[gnu::noipa]] void withdraw(bool is_planted) {
    std::lock_guard<std::mutex> from(savings.lock);
    if (is_planted) meet();
    std::lock_guard<std::mutex> to(checking.lock);
    savings.balance--, checking.balance++;
}

[[gnu::noipa]] void deposit(bool is_planted) {
    std::lock_guard<std::mutex> first(is_planted ? checking.lock : savings.lock);
    if (is_planted) meet();
    std::lock_guard<std::mutex> second(is_planted ? savings.lock : checking.lock);
    savings.balance++, checking.balance--;
}

int main(int count, char **) {
    auto repeat = [count](void (*transfer)(bool)) {
        for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) transfer(count > 1);
    };
    std::thread one(repeat, withdraw), other(repeat, deposit);
    std::puts("ready");
    std::fflush(stdout);
    one.join();
}
