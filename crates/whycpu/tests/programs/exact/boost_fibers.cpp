// Ends, destroys and moves boost's fibers, and then spins.
#include "check.h"
#include <boost/context/continuation.hpp>
#include <boost/context/fiber.hpp>
#include <thread>

using boost::context::continuation;
using boost::context::fiber;

static fiber paused(fiber &&caller) {
    for (;;) caller = std::move(caller).resume();
}

extern "C" {
APART void ends() {
    fiber{[](fiber &&caller) { return std::move(caller); }}.resume();
    spin(100);
}

APART void destroys() { fiber{paused}.resume(), (void)fiber{paused}, spin(200); }

APART void continues() {
    boost::context::callcc([](continuation &&caller) { return caller.resume(); }).resume();
    spin(300);
}

APART void first_leg(fiber &caller) { caller = std::move(caller).resume(), spin(400); }
APART void second_leg(fiber &caller) { caller = std::move(caller).resume(), spin(500); }

APART void moves() {
    fiber migrant = fiber{[](fiber &&caller) { return first_leg(caller), second_leg(caller), std::move(caller); }}.resume();
    std::thread([&] { migrant = std::move(migrant).resume(); }).join();
    std::move(migrant).resume();
    spin(600);
}
}

int main() { ends(), destroys(), continues(), moves(); }
