// Calls each form of operator new.
#include <new>

[[gnu::noinline, gnu::noipa]] void keep(void *) {}

// 8 requests for 255 bytes, and a placement that is none.
extern "C" [[gnu::noinline]] void every_form() {
    const std::align_val_t alignment{64};
    keep(operator new(1));
    keep(operator new[](2));
    keep(operator new(4, std::nothrow));
    keep(operator new[](8, std::nothrow));
    keep(operator new(16, alignment));
    keep(operator new[](32, alignment));
    keep(operator new(64, alignment, std::nothrow));
    keep(operator new[](128, alignment, std::nothrow));
    int room;
    keep(new (&room) int);
}

int main() { every_form(); }
