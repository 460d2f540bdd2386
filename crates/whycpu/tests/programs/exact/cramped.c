/* Takes nearly all the room that a limit leaves it natively, while another thread runs. */
#include "check.h"
#include <sys/resource.h>
#include <sys/shm.h>

enum { MIB = 1 << 20 };

static void *linger(void *unused) {
    for (;;) spin(1000), usleep(1000);
    return NULL;
}

static long kib_in_status(const char *key) {
    static char text[4096];
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(fread(text, 1, sizeof text - 1, status) > 0);
    return atol(strstr(text, key) + strlen(key));
}

APART long descend(long depth) {
    volatile char frame[MIB];
    frame[0] = 1;
    return depth ? descend(depth - 1) + frame[0] : 0;
}

int main(int count, char **arguments) {
    const char *how = arguments[1];
    pthread_t thread;
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack), pthread_attr_setstacksize(&small_stack, 1 << 16);
    CHECK(pthread_create(&thread, &small_stack, linger, NULL) == 0);
    spin(1000), usleep(20000);
    if (!strcmp(how, "mlockall")) {
        CHECK(mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
        CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && kib_in_status("VmLck:") < 64 * 1024);
        CHECK(kib_in_status("VmRSS:") < 64 * 1024 && kib_in_status("VmRSS:") > 4 * 1024);
        return spin(1000), 0;
    }
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){500 * MIB, 500 * MIB}) == 0);
    /* What is too much natively too is no reason to leave. */
    CHECK(mmap(NULL, 1000L * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    spin(1000);
    char *small = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(how, "mmap")) CHECK(mmap(NULL, 400 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    if (!strcmp(how, "mremap")) CHECK(mremap(small, 4096, 400 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
    if (!strcmp(how, "brk")) CHECK(sbrk(400 * MIB) != (void *)-1);
    if (!strcmp(how, "shmat")) {
        int segment = shmget(IPC_PRIVATE, 400 * MIB, 0600 | SHM_NORESERVE);
        void *attached = shmat(segment, NULL, 0);
        CHECK(shmctl(segment, IPC_RMID, NULL) == 0 && attached != (void *)-1);
    }
    if (!strcmp(how, "stack")) {
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){100 * MIB, 100 * MIB}) == 0);
        CHECK(descend(5) == 5);
    }
    return 0;
}
