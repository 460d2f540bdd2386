// Compiles many copies of `Old`. After a line of input it unloads them, and runs copies of `Fresh`, which the JVM
// may compile into the same places.
import java.lang.invoke.MethodHandles;
import java.util.function.LongUnaryOperator;

public class Reuse {
    public static class Old implements LongUnaryOperator {
        public long applyAsLong(long count) {
            long sum = 0;
            for (int i = 0; i < count; i++) sum = sum * 31 + i;
            return sum;
        }
    }

    public static class Fresh implements LongUnaryOperator {
        public long applyAsLong(long count) {
            long sum = 0;
            for (int i = 0; i < count; i++) sum = sum * 37 + i;
            return sum;
        }
    }

    static LongUnaryOperator[] compiledCopies(String name) throws Exception {
        byte[] bytes = Reuse.class.getResourceAsStream("Reuse$" + name + ".class").readAllBytes();
        var copies = new LongUnaryOperator[40];
        for (int i = 0; i < copies.length; i++) {
            var copy = MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
            copies[i] = (LongUnaryOperator) copy.getConstructor().newInstance();
            for (int round = 0; round < 3000; round++) copies[i].applyAsLong(2);
        }
        return copies;
    }

    public static void main(String[] words) throws Exception {
        var copies = compiledCopies("Old");
        System.out.println("ready");
        System.in.read();
        copies = null;
        for (int i = 0; i < 5; i++) System.gc();
        copies = compiledCopies("Fresh");
        System.out.println("reused");
        for (;;) for (var copy : copies) copy.applyAsLong(1000000);
    }
}
