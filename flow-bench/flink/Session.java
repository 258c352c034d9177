import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;

/**
 * Runs one job after another in one JVM, so that later ones find it warm.
 *
 * <p>A line of input is {@code Peer} or {@code Script} and its arguments, with tabs between them. The answer is a line with
 * the job's seconds, its processor seconds, and the process's peak resident MiB.
 */
public final class Session {
    /** A job's cluster shuts down in the background, which must not count against the next job. */
    private static final long SHUTDOWN_MILLIS = 300;

    private Session() {}

    public static void main(String[] args) {
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                System.out.println(measure(line.split("\t")));
            }
        } catch (Exception e) {
            e.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static String measure(String[] words) throws Exception {
        var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        String[] arguments = Arrays.copyOfRange(words, 1, words.length);
        System.gc();
        long started = System.nanoTime();
        long processorBefore = system.getProcessCpuTime();
        if (words[0].equals("Script")) {
            Script.run(arguments);
        } else {
            Peer.run(arguments);
        }
        String usage = (System.nanoTime() - started) / 1e9 + " " + (system.getProcessCpuTime() - processorBefore) / 1e9;
        Thread.sleep(SHUTDOWN_MILLIS);
        return usage + " " + peakMib();
    }

    private static long peakMib() throws IOException {
        String peak = Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(line -> line.startsWith("VmHWM:")).findFirst().orElseThrow();
        return Long.parseLong(peak.replaceAll("\\D", "")) >> 10;
    }
}
