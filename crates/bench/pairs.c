/* Pairs of programs that differ in time, each for its own reason. Usage: pairs [NAME 0|1]; with no name, lists them.
 * The weights of estimated cycles were fitted to the set `fitted`, and never to the set `unseen`. */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REPEAT(i, count) for (long i = 0; i < (count); i++)
/* Keeps the compiler from computing `value` ahead, or from merging the branch that it lies in. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value) : : "memory")
#define MIB (1L << 20)

static uint64_t draw(void) {
    static uint64_t state = 1;
    return (state = state * 6364136223846793005 + 1442695040888963407) >> 33;
}

/* So many numbers below `limit`. */
static int *numbers(long count, long limit) {
    int *drawn = malloc(count * sizeof *drawn);
    REPEAT(i, count) drawn[i] = (int)(draw() * limit >> 31);
    return drawn;
}

static void *filled(long bytes) {
    void *memory = memset(malloc(bytes), 1, bytes);
    OPAQUE(memory);
    return memory;
}

/* For each index, the next on one cycle through all, in order or not. */
static int *cycle(long count, int is_shuffled) {
    int *order = malloc(count * sizeof *order), *next = malloc(count * sizeof *next);
    REPEAT(i, count) {
        long other = is_shuffled ? (long)(draw() * (i + 1) >> 31) : i;
        order[i] = order[other];
        order[other] = (int)i;
    }
    REPEAT(i, count) next[order[i]] = order[i + 1 < count ? i + 1 : 0];
    return next;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static long columns(int slow) {
    long sum = 0, side = 2048, *grid = filled(side * side * 8);
    REPEAT(round, 4) REPEAT(i, side) REPEAT(j, side) sum += slow ? grid[j * side + i] : grid[i * side + j];
    return sum;
}

static long coin(int slow) {
    long sum = 0;
    REPEAT(i, 8000000) if (draw() & slow) OPAQUE(sum);
    return sum;
}

static long larger_copy(int slow) {
    char *from = filled(MIB), *to = filled(MIB);
    REPEAT(i, 4000) memcpy(to, from + i % 8, slow ? 200000 : 20000), ({ OPAQUE(to); });
    return to[7];
}

static long more_calls(int slow) {
    long sum = 0;
    REPEAT(i, 5000000) sum += i % (slow ? 32 : 2048) ? (long)draw() : getppid();
    return sum;
}

static long more_blocks(int slow) {
    REPEAT(round, 300) {
        void *blocks[1000];
        long count = slow ? 1000 : 100;
        REPEAT(i, count) blocks[i] = filled(40000 / count);
        REPEAT(i, count) free(blocks[i]);
    }
    return 0;
}

static long divide(int slow) {
    uint64_t sum = 0, by = 7;
    OPAQUE(by);
    REPEAT(i, 8000000) sum += slow ? (draw() << 20) / by : (draw() << 20) * by;
    return (long)sum;
}

static long chase(int slow) {
    int *next = cycle(slow ? 8 * MIB : 4096, 1), at = 0;
    REPEAT(i, slow ? 1000000 : 10000000) at = next[at];
    return at;
}

static long look_up(long bytes, long count) {
    long sum = 0, *table = filled(bytes);
    REPEAT(i, count) sum += table[draw() & (bytes / 8 - 1)];
    return sum;
}

static long past_first_level(int slow) { return look_up(slow ? 2 * MIB : 16384, 10000000); }
static long past_last_level(int slow) { return look_up(slow ? 64 * MIB : 16384, 8000000); }

static long stream(int slow) {
    long sum = 0, bytes = slow ? 32 * MIB : 16384, *table = filled(bytes);
    REPEAT(round, 640 * MIB / bytes) for (long i = 0; i < bytes / 8; i += 4) sum += table[i];
    return sum;
}

static long fresh_pages(int slow) {
    char *memory = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REPEAT(page, 16384) REPEAT(i, 256) memory[slow * page * 4096 + i] = (char)draw(), ({ OPAQUE(memory); });
    return memory[0];
}

static long atomic(int slow) {
    static volatile long counter;
    REPEAT(i, 8000000) slow ? __atomic_fetch_add(&counter, (long)draw(), __ATOMIC_SEQ_CST) : (counter += (long)draw());
    return counter;
}

static long long_code(int slow) {
    if (slow) REPEAT(i, 2000) __asm__ volatile(".rept 10000; lea 0x1000(%%rdi), %%rax; lea 1(%%rdi), %%rcx; .endr" ::: "rax", "rcx");
    else REPEAT(i, 200000) __asm__ volatile(".rept 100; lea 0x1000(%%rdi), %%rax; lea 1(%%rdi), %%rcx; .endr" ::: "rax", "rcx");
    return 0;
}

static long loop_order(int slow) {
    long n = 256, *a = filled(n * n * 8), *b = filled(n * n * 8), *c = filled(n * n * 8);
    REPEAT(i, n) REPEAT(x, n) REPEAT(y, n) {
        long j = slow ? x : y, k = slow ? y : x;
        c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
    return c[9];
}

static long sort(int slow) {
    int *values = numbers(300000, 1 << 30);
    if (!slow) REPEAT(i, 300000) values[i] = (int)i;
    qsort(values, 300000, sizeof *values, compare);
    return values[9];
}

static long search(int slow) {
    long found = 0;
    int *values = numbers(65536, 1 << 30);
    REPEAT(i, 65536) values[i] = 2 * (int)i;
    REPEAT(i, 400000) {
        int key = (int)(slow ? draw() % 131072 : i / 4);
        found += bsearch(&key, values, 65536, sizeof key, compare) != NULL;
    }
    return found;
}

static long hash_table(int slow) {
    long slots = slow ? 4 * MIB : 8192, *table = calloc(slots, 8);
    REPEAT(i, 4000000) {
        long key = 1 + (long)(draw() & (slots / 2 - 1)), at = (long)(key * 0x9e3779b97f4a7c15 >> 40) & (slots - 1);
        while (table[at] && table[at] != key) at = (at + 1) & (slots - 1);
        table[at] = key;
    }
    return table[9];
}

static long linked_list(int slow) {
    struct node { struct node *next; long value, rest[2]; } *nodes = malloc(100000 * sizeof *nodes), *at = nodes;
    int *next = cycle(100000, slow);
    REPEAT(i, 100000) nodes[i] = (struct node){.next = &nodes[next[i]], .value = i};
    long sum = 0;
    REPEAT(i, 8000000) sum += at->value, at = at->next;
    return sum;
}

static long wide_records(int slow) {
    long sum = 0, width = slow ? 16 : 1, *fields = filled(200000 * width * 8);
    REPEAT(round, 80) REPEAT(i, 200000) sum += fields[i * width];
    return sum;
}

static long unbuffered(int slow) {
    FILE *sink = fopen("/dev/null", "w");
    setvbuf(sink, NULL, slow ? _IOLBF : _IOFBF, 4096);
    REPEAT(i, 150000) fprintf(sink, "line %ld\n", i);
    return fclose(sink);
}

static long modulo(int slow) {
    uint64_t buckets = 1024, *counts = calloc(buckets, 8);
    OPAQUE(buckets);
    REPEAT(i, 8000000) counts[slow ? draw() * 0x9e3779b9 % buckets : draw() * 0x9e3779b9 & (buckets - 1)]++;
    return (long)counts[9];
}

static long growth(int slow) {
    REPEAT(round, 20) {
        char *text = NULL;
        for (long length = 0, room = 0; length < 200000; text[length++] = 'a') {
            if (length < room) continue;
            room = slow ? room + 256 : 2 * room + 256;
            char *larger = malloc(room);
            if (text) memcpy(larger, text, length);
            free(text);
            text = larger;
            OPAQUE(text);
        }
        free(text);
    }
    return 0;
}

static long rescan(int slow) {
    char *text = filled(2001);
    long sum = 0;
    text[2000] = 0;
    REPEAT(round, slow ? 200 : 4000) for (size_t i = 0, end = strlen(text); i < (slow ? strlen(text) : end); i++) {
        sum += text[i];
        OPAQUE(text);
    }
    return sum;
}

static long add(long x) { return x + 3; }
static long flip(long x) { return x ^ 5; }
static long triple(long x) { return 3 * x; }
static long halve(long x) { return x >> 1; }

static long dispatch(int slow) {
    long (*const steps[])(long) = {add, flip, triple, halve};
    long value = 0;
    int *code = numbers(1 << 18, 4);
    REPEAT(i, 5000000) value = steps[code[i & (slow ? (1 << 18) - 1 : 7)]](value);
    return value;
}

static void *idle(void *unused) { return unused; }

static long locking(int slow) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    long sum = 0;
    /* The C library locks for real only once there has been a second thread. */
    if (slow) pthread_create(&thread, NULL, idle, NULL), pthread_join(thread, NULL);
    REPEAT(i, 2000000) pthread_mutex_lock(&lock), sum += (long)draw(), pthread_mutex_unlock(&lock);
    return sum;
}

static long leak(int slow) {
    REPEAT(i, 200000) {
        void *block = filled(300);
        if (!slow) free(block);
    }
    return 0;
}

static long transpose(int slow) {
    long side = 1024, tile = slow ? side : 8, *from = filled(side * side * 8), *to = filled(side * side * 8);
    REPEAT(round, 8) for (long top = 0; top < side; top += tile) for (long left = 0; left < side; left += tile)
        REPEAT(i, tile) REPEAT(j, tile) to[(left + j) * side + top + i] = from[(top + i) * side + left + j] + round;
    return to[9];
}

static long filter(int slow) {
    int *values = numbers(1 << 18, 100), *kept = filled(4 << 18);
    long count = 0;
    REPEAT(round, 30) {
        count = 0;
        if (slow) REPEAT(i, 1 << 18) { if (values[i] < 50) kept[count++] = values[i]; }
        else REPEAT(i, 1 << 18) kept[count] = values[i], count += values[i] < 50;
        OPAQUE(kept);
    }
    return count;
}

static long distance(int slow) {
    long near = 0;
    REPEAT(i, 5000000) {
        double x = (double)draw(), squared = x * x + (double)i * (double)i;
        near += slow ? sqrt(squared) / (x + 1) < 1.5 : squared < 2.25 * (x + 1) * (x + 1);
    }
    return near;
}

static long stat_each_time(int slow) {
    struct stat status = {0};
    long sum = 0;
    REPEAT(i, 40000) {
        if (slow || i % 1000 == 0) stat("/dev/null", &status);
        REPEAT(j, 100) sum += (long)draw() + status.st_size;
    }
    return sum;
}

static const struct pair {
    const char *set, *name;
    long (*run)(int slow);
} pairs[] = {
#define PAIR(set, name) {#set, #name, name}
    PAIR(fitted, columns), PAIR(fitted, coin), PAIR(fitted, larger_copy), PAIR(fitted, more_calls),
    PAIR(fitted, more_blocks), PAIR(fitted, divide), PAIR(fitted, chase), PAIR(fitted, past_first_level),
    PAIR(fitted, past_last_level), PAIR(fitted, stream), PAIR(fitted, fresh_pages), PAIR(fitted, atomic),
    PAIR(fitted, long_code),
    PAIR(unseen, loop_order), PAIR(unseen, sort), PAIR(unseen, search), PAIR(unseen, hash_table),
    PAIR(unseen, linked_list), PAIR(unseen, wide_records), PAIR(unseen, unbuffered), PAIR(unseen, modulo),
    PAIR(unseen, growth), PAIR(unseen, rescan), PAIR(unseen, dispatch), PAIR(unseen, locking), PAIR(unseen, leak),
    PAIR(unseen, transpose), PAIR(unseen, filter), PAIR(unseen, distance), PAIR(unseen, stat_each_time),
};

int main(int count, char **arguments) {
    for (const struct pair *pair = pairs; pair < pairs + sizeof pairs / sizeof *pairs; pair++) {
        if (count < 3) {
            printf("%s %s\n", pair->set, pair->name);
        } else if (strcmp(arguments[1], pair->name) == 0) {
            long result = pair->run(arguments[2][0] == '1');
            OPAQUE(result);
        }
    }
    return 0;
}
