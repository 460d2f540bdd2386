/* Handles requests, of which the 300th naps for a second. With an argument it never ends. */
#include "check.h"
#include <sys/prctl.h>
#include <whycpu.h>

APART void nap(void) { usleep(1000000); }

APART void handle_request(long number) {
    whycpu_begin("request");
    spin(50);
    if (number == 300) nap();
    whycpu_end();
}

APART void after_all(void) {}

int main(int count, char **arguments) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long number = 1; count > 1 || number <= 400; number++) handle_request(number % 500);
    after_all();
    return 0;
}
