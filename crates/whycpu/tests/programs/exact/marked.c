/* Spins between markers. The argument picks whose. */
#include "check.h"
#include "markers.h"

APART void wanted(long rounds) { spin(rounds); }
static void *worker(void *unused) { return spin(5000), NULL; }

int main(int count, char **arguments) {
    const char *whose = arguments[1];
    pthread_t thread;
    spin(5000);
    if (!strcmp(whose, "ours")) {
        whycpu_on();
        pthread_create(&thread, NULL, worker, NULL), pthread_join(thread, NULL);
        wanted(100);
        whycpu_off();
    } else if (!strcmp(whose, "ssp")) {
        whycpu_marker("ssp on"), wanted(100), whycpu_marker("ssp off");
    } else if (!strcmp(whose, "regions")) {
        for (int i = 0; i < 3; i++) {
            whycpu_begin("outer"), wanted(100);
            whycpu_begin("inner"), wanted(1000), whycpu_end();
            whycpu_end();
        }
    } else if (!strcmp(whose, "toggles")) {
        for (int i = 0; i < 500; i++) CALLGRIND(TOGGLE, ""), wanted(1), CALLGRIND(TOGGLE, ""), spin(2);
    } else if (!strcmp(whose, "both")) {
        CALLGRIND(START, ""), spin(5000), CALLGRIND(TOGGLE, ""), wanted(100), CALLGRIND(TOGGLE, ""), CALLGRIND(STOP, "");
    } else if (!strcmp(whose, "dumps")) {
        CALLGRIND(ZERO, ""), wanted(100), CALLGRIND(DUMP_AT, "first"), spin(5000), CALLGRIND(ZERO, "");
        return 0;
    } else {
        wanted(100), wanted(100);
    }
    spin(5000);
    return 0;
}
