// A service with workers of every idle sort. Its argument plants one problem, and it prints the peer's port or id.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))

static const char *problem = "";
static pthread_mutex_t audit = PTHREAD_MUTEX_INITIALIZER, jobs = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_jobs = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rates = PTHREAD_RWLOCK_INITIALIZER;
static int listener, upstream, cache, log_pipe[2], job_pipe[2];
static pid_t helper;

static int is(const char *name) { return strcmp(problem, name) == 0; }

static void start(int count, void *(*routine)(void *), long argument) {
    for (pthread_t thread; count--;) pthread_create(&thread, NULL, routine, (void *)argument);
}

NAMED void ship_entries(void) { usleep(300000); }

NAMED void audit_log(void) {
    pthread_mutex_lock(&audit);
    if (is("mutex")) ship_entries();
    pthread_mutex_unlock(&audit);
}

NAMED void look_up_rate(void) {
    pthread_rwlock_rdlock(&rates);
    pthread_rwlock_unlock(&rates);
}

NAMED void reload_rates(void) {
    pthread_rwlock_wrlock(&rates);
    while (is("rwlock")) sleep(1);
    pthread_rwlock_unlock(&rates);
}

NAMED void fetch_quote(int socket) {
    char answer;
    if (write(socket, "?", 1) == 1) (void)!read(socket, &answer, 1);
}

NAMED void write_log(void) {
    static char text[1 << 16];
    (void)!write(log_pipe[1], text, sizeof text);
}

NAMED void lock_journal(void) {
    int journal = open("journal.lock", O_CREAT | O_RDWR, 0600);
    flock(journal, LOCK_EX);
    while (is("flock") && helper == 0) sleep(1);
    close(journal);
}

NAMED void await_helper(void) {
    if (waitpid(helper, NULL, 0) < 0) perror("waitpid");
}

static void *serve(void *unused) {
    for (;;) {
        audit_log();
        look_up_rate();
        usleep(5000);
    }
}

static void *maintain(void *unused) {
    for (;;) {
        reload_rates();
        fetch_quote(upstream);
        fetch_quote(cache);
        write_log();
        lock_journal();
        if (is("child")) await_helper();
        usleep(100000);
    }
}

static void *take_jobs(void *unused) {
    pthread_mutex_lock(&jobs);
    for (;;) pthread_cond_wait(&has_jobs, &jobs);
}

static void *read_jobs(void *unused) {
    for (char job;;) (void)!read(job_pipe[0], &job, 1);
}

static void *run_event_loop(void *unused) {
    struct epoll_event event;
    for (int events = epoll_create1(0);;) epoll_wait(events, &event, 1, -1);
}

static void *answer(void *connection) {
    for (char question; read((long)connection, &question, 1) == 1;) (void)!write((long)connection, "!", 1);
    return NULL;
}

// The threads take turns to accept, so all but one wait for a lock.
static void *accept_in_turn(void *unused) {
    for (;;) {
        pthread_mutex_lock(&turn);
        long connection = accept(listener, NULL, NULL);
        pthread_mutex_unlock(&turn);
        if (!is("socket")) start(1, answer, connection);
    }
}

static int connect_to(void *address, socklen_t length) {
    int connection = socket(((struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return connect(connection, address, length) ? -1 : connection;
}

int main(int count, char **arguments) {
    if (count > 1) problem = arguments[1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (pipe(log_pipe) || pipe(job_pipe)) return 1;
    if ((helper = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "archiver");
        if (is("flock")) lock_journal();
        while (is("pipe") || is("child")) sleep(1000);
        for (char text[1 << 16];;) (void)!read(log_pipe[0], text, sizeof text);
    }
    close(log_pipe[0]);
    if (is("child")) log_pipe[1] = open("/dev/null", O_WRONLY);

    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, length) || listen(listener, 8) || getsockname(listener, (void *)&address, &length)) return 1;
    upstream = connect_to(&address, length);

    struct sockaddr_un path = {AF_UNIX, "cache.sock"};
    int local = socket(AF_UNIX, SOCK_STREAM, 0);
    unlink(path.sun_path);
    if (bind(local, (void *)&path, sizeof path) || listen(local, 8)) return 1;
    cache = connect_to(&path, sizeof path);
    start(!is("unix"), answer, accept(local, NULL, NULL));

    start(7, serve, 0), start(1, maintain, 0), start(3, take_jobs, 0), start(1, read_jobs, 0);
    start(1, run_event_loop, 0), start(3, accept_in_turn, 0);
    printf("%d\n", is("socket") ? ntohs(address.sin_port) : helper);
    fflush(stdout);
    for (;;) pause();
}
