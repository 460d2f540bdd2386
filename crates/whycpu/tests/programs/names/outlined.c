/* GCC splits the body of `checked` off as `checked.part.0`, and inlines its test into the direct callers. The body
   runs 300 times: a hundred each by a pointer, by a call and by a tail call. */
#include <stdio.h>

volatile int sink;

void checked(int count) {
    if (__builtin_expect(count == 0, 1)) return;
    for (int i = 0; i < count; i++) sink += i * sink;
    if (sink == 1) printf("%d %d %d\n", sink, sink, count);
    if (sink == 2) printf("%d %d\n", sink, count);
    if (sink == 3) printf("%d\n", sink);
}

__attribute__((noipa)) void calls(int count) {
    checked(count);
    sink = 0;
}

__attribute__((noipa)) void jumps(int count) {
    checked(count);
}

int main(void) {
    void (*volatile pointer)(int) = checked;
    for (int i = 0; i < 100; i++) {
        pointer(9);
        calls(9);
        jumps(9);
    }
    return 0;
}
