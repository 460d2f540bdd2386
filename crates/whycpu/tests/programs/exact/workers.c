/* Hands work to new threads, a pool and child processes. The first argument picks the markers around that, and
 * the second is the size of the pool's job. Each kind of worker has a function of its own. */
#include "check.h"
#include "markers.h"

/* Runs 2 * rounds + 1 instructions. */
#define WORK(name) void name(long rounds); FUNCTION(name, "1: dec rdi; jnz 1b; ret")
WORK(in_main); WORK(in_thread); WORK(in_nested); WORK(in_pool); WORK(in_child); WORK(in_program);

static int jobs[2], results[2];
static char **arguments;

static void *pool(void *unused) {
    for (long rounds; read(jobs[0], &rounds, sizeof rounds) > 0; CHECK(write(results[1], "", 1) == 1)) in_pool(rounds);
    return NULL;
}

APART void use_pool(long rounds) {
    CHECK(write(jobs[1], &rounds, sizeof rounds) > 0 && read(results[0], &rounds, 1) == 1);
}

static void start_pool(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, pool, NULL) == 0);
}

static void in_new_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void *nested(void *unused) { return in_nested(1000), NULL; }
static void *thread(void *unused) { return in_thread(1000), in_new_thread(nested), NULL; }
static void *toggling(void *unused) { return CALLGRIND(TOGGLE, ""), in_thread(1000), NULL; }
static void in_threads(void) { in_main(1000), in_new_thread(thread), use_pool(1000); }

APART void spread(void) {
    in_new_thread(thread);
    pid_t child = fork();
    if (child == 0) in_child(1000), execl(arguments[0], arguments[0], "program", NULL);
    CHECK(status_of(child) == 0);
}

APART void job(void) { use_pool(atol(arguments[2])), in_main(1); }

int main(int count, char **given) {
#define IS(mode) !strcmp(given[1], mode)
    arguments = given;
    if (IS("program")) return in_program(1000), 0;
    CHECK(pipe(jobs) == 0 && pipe(results) == 0);
    if (IS("lazy pool")) {
        whycpu_begin("first"), start_pool(), use_pool(3000), whycpu_end();
        whycpu_begin("second"), use_pool(6000), whycpu_end();
        whycpu_begin("first"), use_pool(3000), whycpu_end();
        return 0;
    } else if (IS("busy pool")) {
        for (int i = 0; i < 4; i++) start_pool();
        for (int i = 0; i < 250; i++) whycpu_begin("job"), use_pool(1), whycpu_end();
        return 0;
    } else if (IS("forked pool")) {
        pid_t child = fork();
        if (child == 0) close(jobs[1]), pool(NULL), _exit(0);
        whycpu_begin("job"), job(), whycpu_end();
        return close(jobs[1]), status_of(child);
    }
    start_pool(), use_pool(1);
    if (IS("region")) {
        spread(), whycpu_begin("job"), spread(), whycpu_end(), spread();
    } else if (IS("switch")) {
        spread(), whycpu_on(), spread(), whycpu_off(), spread();
    } else if (IS("function")) {
        in_new_thread(thread), spread(), in_new_thread(thread);
    } else if (IS("pool") || IS("pool after many markers")) {
        for (int i = 0; i < (IS("pool") ? 0 : 250); i++) whycpu_begin("other"), whycpu_end();
        use_pool(3000), whycpu_begin("job"), job(), whycpu_end(), use_pool(3000);
    } else if (IS("pool of a switch")) {
        use_pool(3000), whycpu_on(), job(), whycpu_off(), use_pool(3000);
    } else if (IS("pool of a function")) {
        job();
    } else if (IS("instrument")) {
        in_threads(), CALLGRIND(START, ""), in_threads(), CALLGRIND(STOP, ""), in_threads();
    } else if (IS("toggle")) {
        CALLGRIND(START, ""), in_threads(), CALLGRIND(TOGGLE, ""), in_threads(), in_new_thread(toggling);
        CALLGRIND(STOP, ""), CALLGRIND(START, ""), in_threads();
    } else if (IS("dump")) {
        in_threads(), CALLGRIND(ZERO, ""), in_threads(), CALLGRIND(DUMP_AT, "job"), in_threads(), CALLGRIND(ZERO, "");
    }
    return 0;
}
