// Clients of a server that is its own child. The argument plants one problem, and it prints the server's port.
#include <arpa/inet.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))

static const char *problem = "";
static struct sockaddr_in server = {AF_INET};
static pthread_mutex_t *book;
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t totals = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static volatile long sum;

static int is(const char *name) { return strcmp(problem, name) == 0; }

static void start(int count, void *(*routine)(void *), long argument) {
    for (pthread_t thread; count--;) pthread_create(&thread, NULL, routine, (void *)argument);
}

static int is_child(void) { return fork() == 0 && !prctl(PR_SET_PDEATHSIG, SIGKILL); }

// Only a question mark gets an answer.
static void *answer(void *connection) {
    for (char question; read((long)connection, &question, 1) == 1;) sum += question == '?' && write((long)connection, "!", 1);
    return NULL;
}

// Gives a connection on which `questions` have been sent, each as soon as the last had its answer.
static int ask(const char *questions) {
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    sum += connect(connection, (void *)&server, sizeof server);
    for (char reply; *questions; questions++) {
        sum += write(connection, questions, 1);
        if (*questions == '?') sum += read(connection, &reply, 1);
    }
    return connection;
}

NAMED void read_reply(int connection) { sum += read(connection, &(char){0}, 1); }

NAMED void *commit(void *unused) { return read_reply(ask(is("pooled") ? "??." : "??")), unused; }

NAMED void *long_poll_prices(void *unused) { return read_reply(ask("?.")), unused; }

NAMED void *download(void *unused) {
    struct pollfd both[] = {{eventfd(0, 0), POLLIN}, {ask(is("poll") ? "." : "?"), POLLIN}};
    return poll(both, 2, -1), unused;
}

NAMED void *log_in(void *unused) {
    fd_set set = {0};
    int connection = ask(is("select") ? "." : "?");
    FD_SET(connection, &set);
    return select(connection + 1, &set, NULL, NULL, NULL), unused;
}

NAMED void post_trade(void) {
    pthread_mutex_lock(book);
    while (is("shared")) sleep(1000);
    pthread_mutex_unlock(book);
}

NAMED void *scan_index(void *unused) {
    pthread_rwlock_rdlock(&index_lock);
    pthread_barrier_wait(&both);
    while (is("reader")) sleep(1000);
    if (is("mixed")) pthread_mutex_lock(&totals);
    return pthread_rwlock_unlock(&index_lock), unused;
}

NAMED void *update_index(void *unused) {
    pthread_mutex_lock(&totals);
    pthread_barrier_wait(&both);
    return pthread_rwlock_wrlock(&index_lock), unused;
}

int main(int count, char **arguments) {
    if (count > 1) problem = arguments[1];
    int listener = socket(AF_INET, SOCK_STREAM, 0), pair[2];
    socklen_t length = sizeof server;
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (bind(listener, (void *)&server, length) || listen(listener, 8) || getsockname(listener, (void *)&server, &length)) return 1;
    if (is_child())
        for (;;) start(1, answer, accept(listener, NULL, NULL));
    close(listener);

    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(book = mmap(NULL, sizeof *book, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), &shared);
    for (int traders = 0; traders < 4; traders++)
        if (is_child()) return post_trade(), pause();

    // A worker that waits for jobs, and whose parent waits for it.
    pid_t worker = socketpair(AF_UNIX, SOCK_STREAM, 0, pair) ? -1 : fork();
    if (worker == 0) return prctl(PR_SET_PDEATHSIG, SIGKILL), read_reply(pair[0]), 0;

    pthread_barrier_init(&both, NULL, 2);
    start(3, commit, 0), start(1, long_poll_prices, 0), start(1, download, 0), start(1, log_in, 0);
    start(1, scan_index, 0), start(1, update_index, 0);
    printf("%d\n", ntohs(server.sin_port));
    fflush(stdout);
    return waitpid(worker, NULL, 0) < 0;
}
