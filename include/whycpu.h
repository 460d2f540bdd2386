/* whycpu.h: what a C or C++ program can tell whycpu. It needs no library, and works without whycpu.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef WHYCPU_H
#define WHYCPU_H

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
