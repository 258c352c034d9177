package flow.connid;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStreamWriter;
import java.io.Writer;
import org.identityconnectors.common.logging.Log;

/**
 * One {@code flow meta serve} process, and the JSON lines to and from it.
 *
 * <p>It ends by itself when its input does. So it goes with this JVM, however that ends.
 */
final class Child implements AutoCloseable {
  private static final Log LOG = Log.getLog(Child.class);

  private final Process process;
  private final Writer input;
  private final BufferedReader output;
  private volatile String lastLogLine = "";

  Child(String command) throws IOException {
    process = new ProcessBuilder(command, "meta", "serve").start();
    input = new OutputStreamWriter(process.getOutputStream(), UTF_8);
    output = new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8));
    // If nothing read its log, it would stop once that pipe was full.
    Thread logger = new Thread(this::passLogOn, "flow-meta-log");
    logger.setDaemon(true);
    logger.start();
  }

  boolean isAlive() {
    return process.isAlive();
  }

  void write(JsonElement line) throws IOException {
    input.write(line + "\n");
    input.flush();
  }

  JsonObject read() throws IOException {
    String line = output.readLine();
    if (line == null) {
      throw new EOFException("it has ended. " + lastLogLine);
    }
    try {
      return JsonParser.parseString(line).getAsJsonObject();
    } catch (JsonParseException | IllegalStateException e) {
      throw new IOException("its answer is cut off, or is not a JSON object", e);
    }
  }

  /** It keeps nothing that a kill could lose. */
  @Override
  public void close() {
    process.destroyForcibly();
  }

  private void passLogOn() {
    try (BufferedReader log =
        new BufferedReader(new InputStreamReader(process.getErrorStream(), UTF_8))) {
      for (String line = log.readLine(); line != null; line = log.readLine()) {
        lastLogLine = line;
        LOG.warn("{0}", line);
      }
    } catch (IOException e) {
      LOG.ok("the log of flow has closed: {0}", e.getMessage());
    }
  }
}
