import java.util.HashMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import java.util.zip.Deflater;

/** Known call chains: Chains SHAPE SECONDS. It prints "ready" when it starts on them. */
public class Chains {
    static volatile long sink;
    static final int[] table = new int[1024];

    static long inner(long seed) {
        for (int i = 0; i < 2000; i++) seed = seed * 31 + table[(int) (seed >>> 54)];
        return seed;
    }

    static long middle(long seed) {
        return inner(seed + 1) ^ 3; // the call of inner
    }

    static long outer(long seed) {
        return middle(seed * 5) + 7;
    }

    /** Once inlined, it has neither a call nor a loop at which the JVM could stop. */
    static long scramble(long seed) {
        seed ^= seed << 13;
        seed ^= seed >>> 7;
        return seed % 1000003 + (seed ^ seed << 17) * seed;
    }

    static long scrambleOften(long seed) {
        for (int i = 0; i < 200; i++) seed = scramble(seed);
        return seed;
    }

    /** Nearly all of its time goes to entering and leaving methods. */
    static long fibonacci(int n) {
        return n < 2 ? n : plusOne(n - 1) + plusOne(n - 2);
    }

    static long plusOne(int n) {
        return fibonacci(n) + 1;
    }

    static long compress(byte[] input) {
        Deflater deflater = new Deflater();
        deflater.setInput(input);
        deflater.finish();
        long size = deflater.deflate(new byte[input.length]);
        deflater.end();
        return size;
    }

    static long useLibrary() {
        HashMap<String, int[]> map = new HashMap<>();
        for (int i = 0; i < 500; i++) map.put("key" + i, table.clone());
        return map.get("key7").length;
    }

    static long rest() {
        LockSupport.parkNanos(600_000_000_000L);
        return 0;
    }

    static LongSupplier workOf(String shape) {
        switch (shape) {
            case "calls": return () -> fibonacci(18);
            case "small": return () -> scrambleOften(sink | 1);
            case "native": return () -> compress(new byte[1 << 18]);
            case "library": return Chains::useLibrary;
            case "rest": return Chains::rest;
            default: return () -> outer(sink);
        }
    }

    static void repeat(LongSupplier work, double seconds) {
        long end = System.nanoTime() + (long) (seconds * 1e9);
        while (System.nanoTime() < end) sink += work.getAsLong();
    }

    public static void main(String[] arguments) throws InterruptedException {
        LongSupplier work = workOf(arguments[0]);
        double seconds = Double.parseDouble(arguments[1]);
        Thread thread = new Thread(() -> repeat(work, seconds), "worker-with-a-long-name-1");
        thread.start();
        System.out.println("ready");
        thread.join();
    }
}
