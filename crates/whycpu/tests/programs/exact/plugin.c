/* With NAME and VALUE, a library. Without, a program that loads two of them at the same address in turn. */
#ifdef NAME
int NAME(void) { return VALUE; }
#else
#include "check.h"
#include <dlfcn.h>

int main(void) {
    const char *libraries[] = {"./libfirst.so", "./libsecond.so"}, *names[] = {"first", "second"};
    void *address = NULL;
    for (int i = 0; i < 3; i++) {
        void *library = dlopen(libraries[i % 2], RTLD_NOW);
        CHECK(library);
        int (*function)(void) = dlsym(library, names[i % 2]);
        CHECK(function() == i % 2 && (i == 0 || address == function));
        address = function;
        dlclose(library);
    }
    return 0;
}
#endif
