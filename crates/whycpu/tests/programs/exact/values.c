// Passes and returns values of each type. Every function whose name starts with `take` is called with constants.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

struct pair { double weight; int count; };
struct large { long words[5]; };

volatile long sink;

APART int take_request(int id, const char *line) { return id > 0 && line[0] ? 3 : -1; }
APART short take_integers(signed char a, unsigned short b, long c, unsigned long d, bool e, char f, int g, long h) {
    return (short)(a + b + c + d + e + f + g + h) * 0 - 2;
}
APART double take_floats(float a, int b, double c) { return a * b + c; }
APART const char *take_text(const char *text) { return sink ? NULL : text; }
APART struct large take_structures(struct pair a, int b, struct large c, double d, void *e) {
    c.words[0] = a.count + b + d + (long)e;
    return c;
}
APART void take_nothing(void) { sink = 0; }
APART long triple(long number) { return 3 * number; }
APART long take_by_tail_call(long number) { return triple(number + 1); }
APART int take_more(const char *format, ...) { return format[0]; }

static void strings(void) {
    char line[200], *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 3; i++) {
        sprintf(line, "line %d\n", i);
        take_text(line);
    }
    memset(line, 'x', sizeof line);
    take_text(line);
    take_text(NULL);
    mprotect(page + 4096, 4096, PROT_NONE);
    take_text(strcpy(page, "first"));
    take_text(strcpy(page + 4091, "last"));
    munmap(page, 4096);
    take_text(page);
    take_text((char *)0xdead000000000008);
}

static void system_calls(void) {
    int file = open("written", O_WRONLY | O_CREAT, 0600);
    sink = write(file, "abc", 3);
    close(file);
    sink = open("missing", O_RDONLY);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    bind(server, (void *)&address, length);
    listen(server, 1);
    getsockname(server, (void *)&address, &length);
    sink = connect(client, (void *)&address, length);
    sink = write(client, "abcde", 5);
    printf("%d\n", ntohs(address.sin_port));
}

static volatile sig_atomic_t signals;

static void on_timer(int signal) { signals += signal == SIGALRM; }

// Signals stop it anywhere, also as it logs.
static void interrupted(void) {
    signal(SIGALRM, on_timer);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (int calls = 0; signals < 100; calls++) {
        sink = take_floats(0.5f, 3, 0.25) < 0;
        take_text("same");
        // Not so many that the trace grows large.
        for (volatile int i = 0; i < calls / 50; i++) continue;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

int main(int count, char **words) {
    if (count > 1) return strcmp(words[1], "interrupted") == 0 ? interrupted() : system_calls(), 0;
    take_request(700, "GET /a");
    take_integers(-1, 65535, -3, ~0ul, true, 'f', -7, 8);
    take_floats(0.5f, 3, 0.25);
    take_structures((struct pair){1, 2}, 5, (struct large){{0}}, 1.5, (void *)0x1000);
    take_nothing();
    take_by_tail_call(4);
    take_more("%d", 1);
    strings();
    return 0;
}
