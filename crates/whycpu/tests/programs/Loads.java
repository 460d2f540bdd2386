// Loads for Java 8 and later. The argument picks one, which prints "ready" and runs for ever, but for `timed`.
package shop;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.math.BigInteger;
import java.security.MessageDigest;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import java.util.stream.*;

public class Loads {
    static volatile long sink;

    public static void main(String[] words) throws Exception {
        Loads.class.getDeclaredMethod(words[0]).invoke(null);
    }

    /** Runs `round` for ever, and reports once it has had `seconds` of CPU time in which to be compiled. */
    static void repeat(double seconds, Callable<Long> round) throws Exception {
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        while (clock.getCurrentThreadCpuTime() < seconds * 1e9) sink = round.call();
        System.out.println("ready");
        while (true) sink = round.call();
    }

    // Two callers share a leaf, three parts to one. With the default flags all three are inlined into `round`.

    static long leaf(long x, long steps) {
        // The JVM cannot tell how long this loop is, so it keeps a safepoint there under every collector.
        while (steps > 0) { x = x * 6364136223846793005L + 1; steps -= 1 + (x >>> 63); } // the hot line
        return x;
    }

    static long parse(long x) { return leaf(x, 3000); }

    static long render(long x) { return leaf(x, 1000); }

    static long round() { return render(parse(sink)); }

    static void split() throws Exception { repeat(0.5, Loads::round); }

    /** Prints how many microseconds a fixed amount of that work takes once it is compiled. */
    static void timed() {
        long start = 0;
        for (int i = -20000; i < 60000; i++) {
            if (i == 0) start = System.nanoTime();
            sink = round();
        }
        System.out.println((System.nanoTime() - start) / 1000);
    }

    // Brief calls of every kind: most samples fall in prologues, epilogues, stubs and adapters.

    static long fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

    static long chores() throws Exception {
        long sum = fib(16);
        List<Object> items = Arrays.asList(1, 2L, "three", 4.0, '5', new ArrayList<>(), Optional.of(7));
        for (int i = 0; i < 100; i++) for (Object item : items) sum += item.hashCode();
        String text = IntStream.range(0, 50).mapToObj(Integer::toString).sorted().collect(Collectors.joining(","));
        sum += text.replaceAll("[0-4]+", "x").length() + System.nanoTime();
        sum += MessageDigest.getInstance("SHA-256").digest(text.getBytes("UTF-8"))[0];
        sum += BigInteger.valueOf(sum | 1).pow(40).bitLength() + (long) Math.pow(sum & 7, 1.5) + new int[500].clone()[0];
        try { sum += Integer.parseInt(text); } catch (NumberFormatException expected) { sum++; }
        return sum;
    }

    static void mixed() throws Exception { repeat(0.3, Loads::chores); }

    // Threads that stand still, in every way that Java has.

    static final Object LEDGER = new Object(), LEFT = new Object(), INBOX = new Object();
    static final Lock STOCK = new ReentrantLock(), RIGHT = new ReentrantLock();
    static final CountDownLatch HOLDING = new CountDownLatch(4);

    static void doze() { while (true) try { Thread.sleep(1000000); } catch (InterruptedException ignored) {} }

    static void holdAndAwaitOthers() {
        HOLDING.countDown();
        while (HOLDING.getCount() > 0) Thread.yield();
    }

    static void audit() { synchronized (LEDGER) { holdAndAwaitOthers(); doze(); } }

    static void restock() { STOCK.lock(); holdAndAwaitOthers(); doze(); }

    static void leftFirst() { synchronized (LEFT) { holdAndAwaitOthers(); RIGHT.lock(); } }

    static void rightFirst() { RIGHT.lock(); holdAndAwaitOthers(); synchronized (LEFT) { sink++; } }

    static void book(Object ledger) { synchronized (ledger) { sink++; } }

    static void post() {
        // This gets `book` compiled and inlined before it blocks.
        for (int i = 300000; i >= 0; i--) book(i > 0 ? Thread.currentThread() : LEDGER);
    }

    static void sell() { STOCK.lock(); }

    static void listen() {
        synchronized (INBOX) { while (true) try { INBOX.wait(); } catch (InterruptedException ignored) {} }
    }

    static class Rate { int of(int amount) { return amount; } }

    static class Discount extends Rate { int of(int amount) { return amount / 2; } }

    static final CountDownLatch PRICED = new CountDownLatch(1), NEVER = new CountDownLatch(1);

    static void price(Rate rate, CountDownLatch done, CountDownLatch next) throws Exception {
        sink = rate.of(7);
        done.countDown();
        next.await();
    }

    static Void priceAll() throws Exception {
        // The last call blocks in compiled code, which the JVM deoptimizes when `Discount` is loaded.
        CountDownLatch open = new CountDownLatch(0);
        for (int i = 3000; i >= 0; i--) price(new Rate(), i > 0 ? open : PRICED, i > 0 ? open : NEVER);
        return null;
    }

    static int descend(int depth) throws Exception { return depth == 0 ? System.in.read() : descend(depth - 1) + 1; }

    static void stuck() throws Exception {
        List<Thread> threads = new ArrayList<>();
        threads.add(new Thread(Loads::audit, "auditor-of-the-general-ledger"));
        threads.add(new Thread(Loads::restock, "gr\u00f6\u00dfter Lagerist \u5009\u5eab"));
        threads.add(new Thread(Loads::leftFirst, "left-first"));
        threads.add(new Thread(Loads::rightFirst, "right-first"));
        threads.add(new Thread(Loads::listen, "listener"));
        threads.forEach(Thread::start);
        HOLDING.await();
        ExecutorService posters = Executors.newFixedThreadPool(3), sellers = Executors.newFixedThreadPool(2);
        for (int i = 0; i < 3; i++) posters.submit(Loads::post);
        for (int i = 0; i < 2; i++) sellers.submit(Loads::sell);
        for (int i = 0; i < Integer.getInteger("crowd", 0); i++) new Thread(Loads::doze, "one-of-a-large-crowd-" + i).start();
        Executors.newSingleThreadExecutor().submit(Loads::priceAll);
        PRICED.await();
        Class.forName("shop.Loads$Discount");
        System.out.println("ready");
        descend(2000);
    }
}
