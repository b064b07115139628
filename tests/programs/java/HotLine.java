/** Spends a minute on one line of one compiled method. */
public class HotLine {
    static volatile long divisor = 7, sink;

    static void work() {
        long value = 1;
        for (int i = 0; i < 100000; i++)
            value = (value | 1L << 60) / divisor / divisor;
        sink = value;
    }

    public static void main(String[] arguments) {
        for (long end = System.nanoTime() + 60_000_000_000L; System.nanoTime() < end;)
            work();
    }
}
