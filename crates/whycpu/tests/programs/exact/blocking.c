/* Every kind of blocking system call, each in a process of its own that checks the result, the data, the registers
   and the time. Usage: blocking WAIT_MS TOTAL_MS [ignored|stolen]
   Each call waits for WAIT_MS, and is repeated for TOTAL_MS. `ignored` sends signals that natively do nothing, and
   `stolen` adds a thread that may take such a signal from the thread that it has woken. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: line %d: %s (last result %ld)\n", name, __LINE__, #condition, last), _exit(1)))
#define CALL(...) CALL6(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define CALL6(n, a, b, c, d, e, f, ...) call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define WAIT (&(struct timespec){wait_ms / 1000, wait_ms % 1000 * 1000000})
#define WAIT_US (&(struct timeval){wait_ms / 1000, wait_ms % 1000 * 1000})
enum { BYTES = 1 << 20, LATE_MS = 1000 };

static const char *name = "main";
static long wait_ms, last, took_ms;
static char data[BYTES], copy[BYTES];
static int ends[2];
static pthread_t peer;

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A system call, after which the registers that the kernel keeps must be as they were. */
static long call(long number, long a, long b, long c, long d, long e, long f) {
    long began = now_ms();
#ifdef __x86_64__
    register long r0 asm("rdi") = a, r1 asm("rsi") = b, r2 asm("rdx") = c, r3 asm("r10") = d, r4 asm("r8") = e,
                     r5 asm("r9") = f, other asm("rbx") = ~number, result asm("rax") = number;
    char carry;
    asm volatile("stc; syscall" : "+r"(result), "+r"(r0), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(other),
                 "=@ccc"(carry) : : "rcx", "r11", "memory");
    int is_kept = carry && r0 == a;
#else
    register long result asm("x0") = a, r1 asm("x1") = b, r2 asm("x2") = c, r3 asm("x3") = d, r4 asm("x4") = e,
                         r5 asm("x5") = f, r8 asm("x8") = number, other asm("x9") = ~number;
    asm volatile("svc 0" : "+r"(result), "+r"(r1), "+r"(r2), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r8), "+r"(other) : : "memory");
    /* The kernel leaves the number by which it has resumed a sleep. */
    int is_kept = r8 == number || r8 == SYS_restart_syscall;
#endif
    last = result;
    CHECK(is_kept && r1 == b && r2 == c && r3 == d && r4 == e && r5 == f && other == ~number);
    took_ms = now_ms() - began;
    return last;
}

/* A socket's timeout goes by the kernel's ticks, of up to 10 ms. */
static void expect_timeout(long result, long expected) {
    CHECK(result == expected && took_ms >= wait_ms - 11 && took_ms < wait_ms + LATE_MS);
}

static void pause_ms(long milliseconds) { CHECK(usleep(1000 * milliseconds) == 0); }
static void start(void *(*work)(void *)) { CHECK(pthread_create(&peer, NULL, work, NULL) == 0); }
static void join(void) { CHECK(pthread_join(peer, NULL) == 0); }
static void a_pipe(void) { CHECK(pipe(ends) == 0); }
static void a_stream(void) { CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0); }
static void datagrams(void) { CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0); }
static void limit(int fd, int option) { CHECK(setsockopt(fd, SOL_SOCKET, option, WAIT_US, sizeof(struct timeval)) == 0); }

static int listener(struct sockaddr_in *address, int backlog) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){32768}, 4) == 0);
    CHECK(bind(fd, (void *)address, sizeof *address) == 0 && listen(fd, backlog) == 0);
    CHECK(getsockname(fd, (void *)address, &(socklen_t){sizeof *address}) == 0);
    return fd;
}

static void a_connection(void) {
    struct sockaddr_in address;
    int fd = listener(&address, 1);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){65536}, 4) == 0);
    CHECK(connect(ends[1], (void *)&address, sizeof address) == 0 && (ends[0] = accept(fd, NULL, NULL)) >= 0);
}

static void a_terminal(int bytes, int tenths) {
    struct termios settings;
    CHECK((ends[1] = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && unlockpt(ends[1]) == 0);
    CHECK((ends[0] = open(ptsname(ends[1]), O_RDWR | O_NOCTTY)) >= 0 && tcgetattr(ends[0], &settings) == 0);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = bytes, settings.c_cc[VTIME] = tenths;
    CHECK(tcsetattr(ends[0], TCSANOW, &settings) == 0);
}

static void *drain(void *unused) {
    pause_ms(wait_ms);
    for (long got = 0, more; got < BYTES; got += more) CHECK((more = read(ends[0], copy + got, BYTES - got)) > 0);
    return NULL;
}

/* Gives one byte at once, and the rest of `fed` later. */
static long fed;
static void *feed(void *unused) {
    CHECK(write(ends[1], data, 1) == 1);
    pause_ms(wait_ms);
    CHECK(write(ends[1], data + 1, fed - 1) == fed - 1);
    return NULL;
}

static void expect_moved(long result, long bytes) {
    CHECK(result == bytes);
    join();
    CHECK(memcmp(data, copy, bytes) == 0);
    memset(copy, 0, bytes);
}

#define PIECES(buffer) ((struct iovec[]){{buffer, 10}, {buffer + 10, 0}, {buffer + 10, BYTES / 2}, {buffer + 10 + BYTES / 2, BYTES / 2 - 10}})
#define MESSAGE(buffer) (&(struct msghdr){.msg_iov = PIECES(buffer), .msg_iovlen = 4})
#define SENDS(kind, ...) { kind; start(drain); expect_moved(CALL(__VA_ARGS__), BYTES); }
#define RECEIVES(kind, bytes, ...) { kind; fed = bytes; start(feed); expect_moved(CALL(__VA_ARGS__), bytes); }

static int a_file(void) {
    int fd = memfd_create("data", 0);
    CHECK(pwrite(fd, data, BYTES, 0) == BYTES);
    return fd;
}

static void write_pipe(void) SENDS(a_pipe(), SYS_write, ends[1], data, BYTES)
static void write_stream(void) SENDS(a_stream(), SYS_write, ends[1], data, BYTES)
static void write_terminal(void) SENDS(a_terminal(1, 0), SYS_write, ends[1], data, BYTES)
static void writev_pipe(void) SENDS(a_pipe(), SYS_writev, ends[1], PIECES(data), 4)
static void pwritev2_pipe(void) SENDS(a_pipe(), SYS_pwritev2, ends[1], PIECES(data), 4, -1)
static void sendto_tcp(void) SENDS(a_connection(), SYS_sendto, ends[1], data, BYTES)
static void sendmsg_stream(void) SENDS(a_stream(), SYS_sendmsg, ends[1], MESSAGE(data))
static void sendfile_tcp(void) SENDS(a_connection(), SYS_sendfile, ends[1], a_file(), NULL, BYTES)
static void recvfrom_all(void) RECEIVES(a_connection(), BYTES, SYS_recvfrom, ends[0], copy, BYTES, MSG_WAITALL)
static void recvmsg_all(void) RECEIVES(a_connection(), BYTES, SYS_recvmsg, ends[0], MESSAGE(copy), MSG_WAITALL)

static void read_low_water(void)
    RECEIVES((a_stream(), setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){50}, 4)), 50, SYS_read, ends[0], copy, BYTES)
static void read_least_bytes(void) RECEIVES(a_terminal(50, 0), 50, SYS_read, ends[0], copy, BYTES)

static void splice_stream(void) {
    int through[2];
    CHECK(pipe(through) == 0 && fcntl(through[1], F_SETPIPE_SZ, BYTES) == BYTES && write(through[1], data, BYTES) == BYTES);
    SENDS(a_stream(), SYS_splice, through[0], NULL, ends[1], NULL, BYTES)
}

static void recvmmsg_all(void) {
    struct mmsghdr two[2] = {{{.msg_iov = &(struct iovec){copy, 1}, .msg_iovlen = 1}}, {{.msg_iov = &(struct iovec){copy + 1, 9}, .msg_iovlen = 1}}};
    datagrams(), fed = 10, start(feed);
    CHECK(CALL(SYS_recvmmsg, ends[0], two, 2) == 2);
    expect_moved(two[0].msg_len + two[1].msg_len, 10);
    CHECK(CALL(SYS_recvfrom, ends[0], copy, 1, MSG_DONTWAIT) == -EAGAIN);
}

static void long_reads(void) {
    for (long end = now_ms() + wait_ms, zero = open("/dev/zero", O_RDONLY); now_ms() < end; pause_ms(5))
        CHECK(CALL(SYS_getrandom, copy, BYTES) == BYTES && CALL(SYS_read, zero, copy, BYTES) == BYTES);
}

static void sendmmsg_all(void) {
    struct mmsghdr many[64] = {0};
    struct iovec parts[64];
    for (int n = 0; n < 64; n++)
        parts[n] = (struct iovec){data + n * (BYTES / 64), BYTES / 64}, many[n].msg_hdr = (struct msghdr){.msg_iov = &parts[n], .msg_iovlen = 1};
    datagrams(), start(drain);
    expect_moved(CALL(SYS_sendmmsg, ends[1], many, 64) * (BYTES / 64), BYTES);
}

static void *hang_up(void *unused) {
    CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) == 1), pause_ms(wait_ms);
    return close(ends[0]), NULL;
}

/* The error is for the next call, and no SIGPIPE comes before it. */
static void write_until_reset(void) {
    a_connection(), start(hang_up);
    long sent = CALL(SYS_write, ends[1], data, BYTES);
    join();
    CHECK(sent > 0 && sent < BYTES && CALL(SYS_write, ends[1], data, 1) == -ECONNRESET);
}

static void *shut_down(void *unused) {
    CHECK(poll(&(struct pollfd){ends[0], POLLIN}, 1, -1) == 1), pause_ms(wait_ms);
    return shutdown(ends[1], SHUT_WR), NULL;
}

/* These are short natively too. No SIGPIPE comes, and nothing waits for the reader. */
static void write_until_shutdown(void) {
    a_connection(), start(shut_down), CHECK(CALL(SYS_write, ends[1], data, BYTES) > 0 && last < BYTES), join();
}

static void writev_until_shutdown(void) {
    a_stream(), start(shut_down), CHECK(CALL(SYS_writev, ends[1], PIECES(data), 4) > 0 && last < BYTES), join();
}

static void sendfile_to_the_end(void) {
    a_stream();
    CHECK(CALL(SYS_sendfile, ends[1], a_file(), &(long){BYTES - 100000}, BYTES) == 100000);
}

#ifdef __x86_64__
/* The master of a terminal does not follow its settings. */
static void read_master(void) {
    a_terminal(0, 1);
    int master = ends[1];
    ends[1] = ends[0], fed = 2, start(feed);
    CHECK(read(master, copy, 1) == 1);
    expect_moved(1 + CALL(SYS_read, master, copy + 1, 1), 2);
}
#endif

static struct epoll_event event;
static sigset_t none, unsent;
static int word;
#ifdef __x86_64__
static void epoll_wait_(void) { expect_timeout(CALL(SYS_epoll_wait, epoll_create1(0), &event, 1, wait_ms), 0); }
static void select_(void) { expect_timeout(CALL(SYS_select, 0, NULL, NULL, NULL, WAIT_US), 0); }
static void poll_(void) { expect_timeout(CALL(SYS_poll, NULL, 0, wait_ms), 0); }
#endif
static void epoll_pwait_(void) { expect_timeout(CALL(SYS_epoll_pwait, epoll_create1(0), &event, 1, wait_ms, &none, 8), 0); }
static void ppoll_(void) { expect_timeout(CALL(SYS_ppoll, NULL, 0, WAIT), 0); }
static void pselect_(void) { expect_timeout(CALL(SYS_pselect6, 0, NULL, NULL, NULL, WAIT), 0); }
static void nanosleep_(void) { expect_timeout(CALL(SYS_nanosleep, WAIT), 0); }
static void futex_(void) { expect_timeout(CALL(SYS_futex, &word, FUTEX_WAIT, 0, WAIT), -ETIMEDOUT); }
static void sigtimedwait_(void) { expect_timeout(CALL(SYS_rt_sigtimedwait, &unsent, NULL, WAIT, 8), -EAGAIN); }
static void read_timed(void) { a_stream(), limit(ends[0], SO_RCVTIMEO), expect_timeout(CALL(SYS_read, ends[0], copy, 1), -EAGAIN); }
static void recvmsg_timed(void) { a_connection(), limit(ends[0], SO_RCVTIMEO), expect_timeout(CALL(SYS_recvmsg, ends[0], MESSAGE(copy)), -EAGAIN); }

static void epoll_pwait2_(void) {
    if (CALL(SYS_epoll_pwait2, epoll_create1(0), &event, 1, WAIT) != -ENOSYS) expect_timeout(last, 0);
}

static void semtimedop_(void) {
    int set = semget(IPC_PRIVATE, 1, 0600);
    CALL(SYS_semtimedop, set, (&(struct sembuf){0, -1, 0}), 1, WAIT);
    semctl(set, 0, IPC_RMID), expect_timeout(last, -EAGAIN);
}

static void write_timed(void) {
    a_stream(), limit(ends[1], SO_SNDTIMEO);
    expect_timeout(CALL(SYS_write, ends[1], data, BYTES) > 0 && last < BYTES, 1);
}

static void accept_timed(void) {
    int fd = listener(&(struct sockaddr_in){0}, 1);
    limit(fd, SO_RCVTIMEO), expect_timeout(CALL(SYS_accept4, fd), -EAGAIN);
}

static void connect_timed(void) {
    struct sockaddr_in address;
    int full = listener(&address, 0), first = socket(AF_INET, SOCK_STREAM, 0), second = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(first, (void *)&address, sizeof address) == 0 && poll(&(struct pollfd){full, POLLIN}, 1, -1) == 1);
    limit(second, SO_SNDTIMEO), expect_timeout(CALL(SYS_connect, second, &address, sizeof address), -EINPROGRESS);
}

#ifdef __x86_64__
static void read_terminal_timed(void) {
    wait_ms = (wait_ms + 99) / 100 * 100;
    a_terminal(0, wait_ms / 100), expect_timeout(CALL(SYS_read, ends[0], copy, 1), 0);
}
#endif

/* One event is there, and the second never comes. */
static void io_getevents_(void) {
    static aio_context_t context;
    struct io_event events[2];
    if (!context && syscall(SYS_io_setup, 2, &context) != 0) return;
    struct iocb job = {.aio_lio_opcode = IOCB_CMD_PREAD, .aio_fildes = a_file(), .aio_buf = (long)copy, .aio_nbytes = 1}, *jobs = &job;
    expect_timeout(CALL(SYS_io_getevents, context, 1, 2, events, WAIT), 0);
    CHECK(syscall(SYS_io_submit, context, 1, &jobs) == 1);
    expect_timeout(CALL(SYS_io_getevents, context, 2, 2, events, WAIT), 1);
}

/* Submits a read and waits for it, then waits for nothing. A sandbox may forbid io_uring. */
static void io_uring_enter_(void) {
    struct io_uring_params setup = {0};
    int ring = syscall(SYS_io_uring_setup, 1, &setup);
    if (ring < 0 || !(setup.features & IORING_FEAT_EXT_ARG)) return;
    char *rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry = mmap(NULL, sizeof *entry, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    a_pipe(), fed = 2, start(feed);
    CHECK(read(ends[0], copy, 1) == 1);
    *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = ends[0], .addr = (long)copy + 1, .len = 1, .off = -1};
    *(unsigned *)(rings + setup.sq_off.tail) = 1;
    CHECK(CALL(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS) == 1);
    expect_moved(1 + *(unsigned *)(rings + setup.cq_off.tail), 2);
    *(unsigned *)(rings + setup.cq_off.head) = 1;
    struct io_uring_getevents_arg timed = {.ts = (long)WAIT};
    expect_timeout(CALL(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &timed, sizeof timed), -ETIME);
    munmap(rings, 4096), munmap(entry, sizeof *entry);
}

#ifdef __x86_64__
static void io_pgetevents_(void) {
    static aio_context_t context;
    if (!context && syscall(SYS_io_setup, 1, &context) != 0) return;
    expect_timeout(CALL(SYS_io_pgetevents, context, 1, 1, &(struct io_event){0}, WAIT), 0);
}
#endif

static struct timespec deadline(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    long ns = now.tv_nsec + wait_ms * 1000000;
    return (struct timespec){now.tv_sec + ns / 1000000000, ns % 1000000000};
}

static void sleep_until(void) {
    struct timespec end = deadline(CLOCK_MONOTONIC), now;
    CHECK(CALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &end) == 0 && took_ms < wait_ms + LATE_MS);
    CHECK(clock_gettime(CLOCK_MONOTONIC, &now) == 0 && now.tv_sec * 1000000000 + now.tv_nsec >= end.tv_sec * 1000000000 + end.tv_nsec);
}

/* These wait without a timeout, until a peer acts. */
static int object;
static void *raise_semaphore(void *unused) { return pause_ms(wait_ms), semop(object, &(struct sembuf){0, 1, 0}, 1), NULL; }
static void *send_message(void *unused) { return pause_ms(wait_ms), msgsnd(object, (long[]){1, 2}, 8, 0), NULL; }
static void *unlock(void *unused) { return pause_ms(wait_ms), close(object), NULL; }

static void semop_(void) {
    object = semget(IPC_PRIVATE, 1, 0600), start(raise_semaphore);
    CALL(SYS_semop, object, (&(struct sembuf){0, -1, 0}), 1);
    join(), semctl(object, 0, IPC_RMID), CHECK(last == 0);
}

static void msgrcv_(void) {
    object = msgget(IPC_PRIVATE, 0600), start(send_message);
    CALL(SYS_msgrcv, object, copy, 8);
    join(), msgctl(object, IPC_RMID, NULL), CHECK(last == 8);
}

static void flock_(void) {
    char path[32];
    sprintf(path, "/proc/self/fd/%d", object = memfd_create("lock", 0));
    int other = open(path, O_RDONLY);
    CHECK(flock(object, LOCK_EX) == 0), start(unlock);
    CHECK(CALL(SYS_flock, other, LOCK_EX) == 0), join();
}

static void wait4_(void) {
    pid_t child = fork();
    if (child == 0) pause_ms(wait_ms), _exit(0);
    CHECK(CALL(SYS_wait4, child) == child);
}

static void nothing(int signal) {}
static pthread_t waiter;
static void *ring(void *unused) {
    for (pause_ms(wait_ms); !__atomic_load_n(&word, __ATOMIC_RELAXED); pause_ms(20)) pthread_kill(waiter, SIGUSR1);
    return NULL;
}

/* A signal that is handled does end a call: one that is half done with its count, even under SA_RESTART. */
static void handled(int is_write) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = nothing, .sa_flags = SA_RESTART}, NULL);
    a_pipe(), waiter = pthread_self(), word = 0, start(ring);
    if (is_write) CHECK(CALL(SYS_write, ends[1], data, BYTES) == fcntl(ends[1], F_GETPIPE_SZ));
    else CHECK(CALL(SYS_epoll_pwait, epoll_create1(0), &event, 1, 1000000, NULL, 8) == -EINTR);
    __atomic_store_n(&word, 1, __ATOMIC_RELAXED), join();
}
static void write_handled(void) { handled(1); }
static void epoll_handled(void) { handled(0); }

#define CASE(function) {#function, function, 0}
/* These are often short natively too, so they are carried on only after a stop or a signal was seen. */
#define SEEN(function) {#function, function, 1}
static const struct { const char *name; void (*run)(void); int needs_seen_cause; } cases[] = {
    CASE(write_pipe), CASE(write_stream), CASE(writev_pipe), CASE(pwritev2_pipe), CASE(sendto_tcp), CASE(sendmsg_stream),
    CASE(sendfile_tcp), CASE(sendmmsg_all), CASE(recvfrom_all), CASE(recvmsg_all), CASE(write_until_reset),
    SEEN(read_low_water), SEEN(splice_stream), SEEN(recvmmsg_all), SEEN(long_reads),
    CASE(epoll_pwait_), CASE(epoll_pwait2_), CASE(ppoll_), CASE(pselect_), CASE(nanosleep_), CASE(futex_),
    CASE(sigtimedwait_), CASE(semtimedop_), CASE(read_timed), CASE(recvmsg_timed), CASE(write_timed), CASE(accept_timed),
    CASE(connect_timed), CASE(io_getevents_), SEEN(io_uring_enter_), CASE(write_handled), CASE(epoll_handled),
    CASE(write_until_shutdown), CASE(writev_until_shutdown), CASE(sendfile_to_the_end),
    CASE(sleep_until), CASE(semop_), CASE(msgrcv_), CASE(flock_), CASE(wait4_),
#ifdef __x86_64__
    CASE(epoll_wait_), CASE(select_), CASE(poll_), CASE(write_terminal), SEEN(read_least_bytes), SEEN(read_terminal_timed),
    SEEN(io_pgetevents_), CASE(read_master),
#endif
};
enum { CASES = sizeof cases / sizeof *cases };

static void *steal(void *unused) {
    sigset_t all;
    for (sigfillset(&all);; usleep(2000))
        for (int round = 0; round < 20; round++) pthread_sigmask(SIG_SETMASK, &all, NULL), pthread_sigmask(SIG_SETMASK, &none, NULL);
    return NULL;
}

int main(int count, char **arguments) {
    const char *mode = count > 3 ? arguments[3] : "", *only = getenv("ONLY"), *skipped = getenv("SKIP");
    int has_thief = !strcmp(mode, "stolen"), ready[2], left = 0, failed = 0, status;
    pid_t children[CASES] = {0};
    wait_ms = atol(arguments[1]);
    CHECK(read(open("/dev/urandom", O_RDONLY), data, BYTES) == BYTES);
    sigaddset(&unsent, SIGUSR2), sigprocmask(SIG_BLOCK, &unsent, NULL);
    CHECK(pipe(ready) == 0);
    for (int n = 0; n < CASES; n++) {
        if ((has_thief && cases[n].needs_seen_cause) || (only && !strstr(cases[n].name, only))) continue;
        if (skipped && !strcmp(cases[n].name, skipped)) continue;
        if (left++, (children[n] = fork()) != 0) continue;
        name = cases[n].name;
        if (has_thief) start(steal);
        close(ready[1]);
        long end = now_ms() + atol(arguments[2]);
        do cases[n].run(), syscall(SYS_close_range, 3, ~0u, 0);
        while (now_ms() < end);
        _exit(0);
    }
    close(ready[1]);
    CHECK(read(ready[0], copy, 1) == 0 && write(1, "started\n", 8) == 8);
    for (; left > 0; usleep(has_thief ? 10000 : 50000))
        for (int n = 0; n < CASES; n++) {
            if (children[n] && waitpid(children[n], &status, WNOHANG) == children[n]) {
                if (WIFSIGNALED(status)) fprintf(stderr, "%s: signal %d\n", cases[n].name, WTERMSIG(status));
                children[n] = 0, left--, failed |= status;
            }
            if (children[n] && *mode) kill(children[n], SIGWINCH);
        }
    return failed != 0;
}
