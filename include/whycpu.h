/* whycpu.h: what a C or C++ program can tell whycpu. It needs no library, and works without whycpu.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef WHYCPU_H
#define WHYCPU_H

/* Markers: what `whycpu exact` counts on the calling thread, and on those that it starts. Each costs about ten
 * instructions without whycpu.
 *
 *     whycpu_on();  ...  whycpu_off();              switch the counting; see `--start-off`
 *     whycpu_begin("parse");  ...  whycpu_end();    a named region; regions nest
 *     whycpu_marker("ssp on");                      or "ssp off": the switches as `whycpu ssp` names them
 *
 * A name has at most 256 bytes. */
#define WHYCPU_INLINE_ static __inline__ __attribute__((always_inline))

/* The instructions change nothing. They are those of Valgrind's client requests, with codes of our own. */
WHYCPU_INLINE_ void whycpu_request_(unsigned long code, const char *text) {
    volatile unsigned long request[6];
    request[0] = 0x57430000ul + code;
    request[1] = (unsigned long)text;
    request[2] = ~0ul;
#if defined(__x86_64__)
    __asm__ __volatile__("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
                         : : "a"(request) : "rdx", "cc", "memory");
#elif defined(__aarch64__)
    __asm__ __volatile__("mov x4, %0; ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61;"
                         "orr x10, x10, x10" : : "r"(request) : "x3", "x4", "memory");
#else
    (void)request;
#endif
}

WHYCPU_INLINE_ void whycpu_on(void) { whycpu_request_(0, ""); }
WHYCPU_INLINE_ void whycpu_off(void) { whycpu_request_(1, ""); }
WHYCPU_INLINE_ void whycpu_begin(const char *name) { whycpu_request_(2, name); }
WHYCPU_INLINE_ void whycpu_end(void) { whycpu_request_(3, ""); }
WHYCPU_INLINE_ void whycpu_marker(const char *text) { whycpu_request_(4, text); }

/* Gauges: named values that `whycpu inspect` and `whycpu watch` show over time, beside the CPU use.
 *
 *     WHYCPU_GAUGE(queue_depth, "queue depth");     once, outside any function
 *     whycpu_gauge_set(&queue_depth, length);       anywhere, from any thread: one store to memory
 *
 * A name has at most 55 bytes. Other files declare `extern struct whycpu_gauge queue_depth;`. */
struct whycpu_gauge {
    double value;
    char name[56];
} __attribute__((aligned(64)));

#define WHYCPU_GAUGE(variable, text) \
    struct whycpu_gauge variable __attribute__((section("whycpu_gauges"), used)) = {__builtin_nan(""), text}

static __inline__ void whycpu_gauge_set(struct whycpu_gauge *gauge, double value) {
    __atomic_store(&gauge->value, &value, __ATOMIC_RELAXED);
}

#endif
