// Usage: gateway PART [healthy]. Runs one part of a service for ever, with a planted problem unless it is healthy.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MESSAGE = 64, BUFFER = 1 << 20, BATCH = 8 };
static int healthy, ends[2];

static void *format_records(void *into) {
    for (int record = 0; record < 200; record++) snprintf(into, MESSAGE, "%d %f", record, record * 1.5);
    return NULL;
}

static void *client(void *unused) {
    char message[MESSAGE] = "";
    for (int ahead = 0; ahead < BATCH; ahead++) write(ends[1], message, MESSAGE);
    while (read(ends[1], message, MESSAGE) > 0) write(ends[1], message, MESSAGE);
    return unused;
}

static void connect_client(void) {
    pthread_t thread;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (healthy) pthread_create(&thread, NULL, client, NULL);
}

static void on_readable(int socket) {
    char message[MESSAGE];
    ssize_t length = read(socket, message, MESSAGE);
    if (length > 0) write(socket, message, length);
}

// Never notices that its client has gone.
static void serve(void) {
    int events = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    connect_client();
    if (!healthy) close(ends[1]);
    epoll_ctl(events, EPOLL_CTL_ADD, ends[0], &event);
    while (epoll_wait(events, &event, 1, -1) >= 0) on_readable(ends[0]);
}

// Asks for a message without waiting for one.
static void relay(void) {
    char message[MESSAGE];
    connect_client();
    for (;;)
        if (recv(ends[0], message, MESSAGE, healthy ? 0 : MSG_DONTWAIT) > 0) send(ends[0], message, MESSAGE, 0);
}

// Writes its log a byte at a time.
static void write_log(void) {
    char line[MESSAGE] = "";
    for (int log = open("gateway.log", O_WRONLY | O_CREAT, 0666);;) {
        if (healthy) format_records(line);
        pwrite(log, line, healthy ? MESSAGE : 1, 0);
    }
}

static void fill_frame(volatile char *frame) {
    for (int at = 0; at < BUFFER; at += 4096) frame[at] = 1;
}

// Maps a new buffer for each frame.
static void render(void) {
    for (char *frame = NULL;;) {
        if (!frame) frame = mmap(NULL, BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        fill_frame(frame);
        if (healthy) format_records(frame);
        else munmap(frame, BUFFER), frame = NULL;
    }
}

// Starts a thread for each job.
static void dispatch_jobs(void) {
    pthread_t threads[BATCH];
    for (char results[BATCH][MESSAGE];;) {
        for (int job = 0; job < BATCH; job++)
            if (healthy) format_records(results[job]);
            else pthread_create(&threads[job], NULL, format_records, results[job]);
        for (int job = 0; job < BATCH && !healthy; job++) pthread_join(threads[job], NULL);
    }
}

// Starts a process for each check.
static void run_checks(void) {
    for (char result[MESSAGE];;) {
        for (int check = 0; check < BATCH; check++)
            if (healthy) format_records(result);
            else if (fork() == 0) _exit(0);
        while (wait(NULL) > 0) {}
    }
}

int main(int count, char **words) {
    static const struct { const char *name; void (*run)(void); } parts[] = {
        {"serve", serve},   {"relay", relay},        {"log", write_log},
        {"render", render}, {"jobs", dispatch_jobs}, {"checks", run_checks},
    };
    healthy = count > 2;
    puts("ready");
    fflush(stdout);
    for (size_t part = 0; part < sizeof parts / sizeof *parts; part++)
        if (strcmp(words[1], parts[part].name) == 0) parts[part].run();
    return 1;
}
