// Inlined functions of every kind of scope and signature. Most have internal linkage, for which GCC's debug
// information gives no mangled name.
#include <algorithm>
#include <cstddef>
#include <iosfwd>
#include <vector>

volatile long sink;

namespace geo {
struct Point {
    Point(int x) : x(x) { sink = x; }
    ~Point() { sink = x + 1; }
    int twice() const { return sink = 2 * x; }
    int x;
};
enum class Axis { X, Y };
typedef unsigned long Size;

static void scale(const Point &point, Size by, Axis) { sink = point.x * by; }
static void spell(const char *const *words, signed char, short, long long, unsigned, ...) { sink = words != 0; }
static void point_at(int (*call)(int), int Point::*field, int (Point::*method)() const, int (&row)[3]) {
    sink = (call != 0) + (field != 0) + (method != 0) + row[1];
}
static void print(std::ostream *out, std::nullptr_t, const std::vector<long> &) { sink = out != 0; }
inline namespace v2 {
static void nothing() { sink = 2; }
}
}

namespace {
class Counter {
    long count;

public:
    explicit Counter(const long start) : count(start) { sink = start; }
    ~Counter() { sink = count; }
    void add(int step);
    long get() const & { return sink = count; }
    bool operator<(const Counter &other) const { return sink = count < other.count; }
    operator long() const { return sink = count + 3; }
    static void reset() { sink = 0; }
};

void Counter::add(int step) { sink = count += step; }

template <class T, int N, bool Flag> struct Box {
    void put(T &&item) { sink = sizeof item + N + Flag; }
};

template <class... Items> void all(Items... items) { sink = sizeof...(items); }
}

extern "C" inline void from_c(int value) { sink = value; }

// Also called through a pointer, so that it has a copy of its own.
static int both(int value) { return sink = value + 5; }
int (*volatile pointer)(int) = both;

__attribute__((noinline)) void run(std::vector<long> &values, int count) {
    struct Local {
        static void touch(double value) { sink = value; }
    };
    auto first = [&](int more) { sink = count + more; };
    auto second = [&](int more) mutable { sink = count - more; };
    first(1);
    second(2);
    Local::touch(count);
    sink = std::count_if(values.begin(), values.end(), [&](long value) { return value > sink; });
}

int main(int count, char **words) {
    int row[3] = {count, count, count};
    std::vector<long> values(count);
    geo::Point point(count);
    point.twice();
    geo::scale(point, count, geo::Axis::Y);
    geo::spell(words, 1, 2, 3, 4);
    geo::point_at(pointer, &geo::Point::x, &geo::Point::twice, row);
    geo::print(0, nullptr, values);
    geo::nothing();
    Counter counter(count), other(sink);
    counter.add(count);
    sink = counter.get() + (counter < other) + counter;
    Counter::reset();
    Box<unsigned short *, -3, true>().put(0);
    all(count, 'c', &point);
    from_c(count);
    both(count);
    run(values, count);
    [&] { sink = count; }();
}
