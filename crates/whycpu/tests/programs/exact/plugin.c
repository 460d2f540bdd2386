/* With NAME and VALUE, a library. Without, a program that loads two of them at the same address in turn. */
#ifdef NAME
int NAME(void) { return VALUE; }
#else
#include "check.h"
#include <dlfcn.h>

int main(int count, char **arguments) {
    const char *libraries[] = {"./libfirst.so", "./libsecond.so"}, *names[] = {"first", "second"};
    void *address = NULL;
    for (int i = count - 1; i < count + 2; i++) {
        void *library = dlopen(libraries[i % 2], RTLD_NOW);
        CHECK(library);
        int (*function)(void) = dlsym(library, names[i % 2]);
        CHECK(function() == i % 2 && (!address || address == function));
        address = function;
        if (i < count + 1) dlclose(library);
    }
    return 0;
}
#endif
