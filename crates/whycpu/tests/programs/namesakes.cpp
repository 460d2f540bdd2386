// Functions whose names can be typed in many ways, each called a different number of times.
#include <string>

#define KEPT __attribute__((noinline, noclone))
volatile long sink;

KEPT std::string render(int number) { return std::to_string(number); }

namespace ui {
KEPT void render(long number) { sink = number; }

template <class T> struct Box {
    KEPT void fill(T value) const { sink = value; }
};
} // namespace ui

int main(int count, char **) {
    sink = render(count).size();
    for (int n = 0; n < 2; n++) ui::render(n);
    for (int n = 0; n < 4; n++) ui::Box<int>().fill(n);
    for (int n = 0; n < 8; n++) ui::Box<char>().fill(n);
}
