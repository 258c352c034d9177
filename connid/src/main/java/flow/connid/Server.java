package flow.connid;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.io.IOException;
import java.util.function.Predicate;
import org.identityconnectors.framework.common.exceptions.ConfigurationException;
import org.identityconnectors.framework.common.exceptions.ConnectionBrokenException;
import org.identityconnectors.framework.common.exceptions.ConnectionFailedException;
import org.identityconnectors.framework.common.exceptions.ConnectorException;
import org.identityconnectors.framework.common.exceptions.ConnectorIOException;
import org.identityconnectors.framework.common.exceptions.InvalidCredentialException;
import org.identityconnectors.framework.common.exceptions.OperationTimeoutException;
import org.identityconnectors.framework.common.exceptions.PermissionDeniedException;
import org.identityconnectors.framework.common.exceptions.PreconditionFailedException;

/**
 * Makes requests of a child, one at a time, and starts another when it has died.
 *
 * <p>ConnId lends a connector to one thread at a time, so there is no lock here.
 */
final class Server implements AutoCloseable {
  private static final int PROTOCOL = 1;

  private final MetaConfiguration configuration;
  private Child child;
  private boolean hasHandedOver;

  Server(MetaConfiguration configuration) {
    this.configuration = configuration;
  }

  static JsonObject request(String operation) {
    JsonObject request = new JsonObject();
    request.addProperty("operation", operation);
    return request;
  }

  /** Does nothing while the child lives. */
  void start() {
    if (child != null && child.isAlive()) {
      return;
    }
    close();
    JsonObject configure = request("configure");
    configure.addProperty("protocol", PROTOCOL);
    configure.add("configuration", ConfigurationJson.of(configuration));
    String command = String.valueOf(configuration.getFlowCommand());
    try {
      child = new Child(command);
      exchange(configure, item -> false);
    } catch (IOException e) {
      close();
      throw new ConfigurationException(
          "cannot run `" + command + " meta serve`; check `flowCommand`: " + e.getMessage(), e);
    } catch (RuntimeException e) {
      close();
      throw e;
    }
  }

  /** For a request that may be made twice. If the child dies before any item, a new one gets it. */
  JsonElement ask(JsonObject request, Predicate<JsonObject> handler) {
    try {
      return askOnce(request, handler);
    } catch (ConnectionBrokenException e) {
      if (hasHandedOver) {
        throw e;
      }
      return askOnce(request, handler);
    }
  }

  JsonElement ask(JsonObject request) {
    return ask(request, item -> false);
  }

  /** For a request with effects, which nothing can undo or look up. */
  JsonElement askOnce(JsonObject request, Predicate<JsonObject> handler) {
    hasHandedOver = false;
    start();
    try {
      return exchange(request, handler);
    } catch (IOException e) {
      close();
      throw new ConnectionBrokenException(
          "`flow meta serve` was lost during this call, and the next starts it again: "
              + e.getMessage(),
          e);
    } catch (Error e) {
      // The child is in the middle of an answer, which the next request must not get.
      close();
      throw e;
    }
  }

  @Override
  public void close() {
    if (child != null) {
      child.close();
      child = null;
    }
  }

  private JsonElement exchange(JsonObject request, Predicate<JsonObject> handler)
      throws IOException {
    child.write(request);
    RuntimeException handlerFailure = null;
    JsonObject line = child.read();
    while (line.has("item")) {
      hasHandedOver = true;
      boolean isAccepted = false;
      try {
        isAccepted = handler.test(line.getAsJsonObject("item"));
      } catch (RuntimeException e) {
        // The child is told first, so that it stays in step and keeps its index.
        handlerFailure = e;
      }
      child.write(new JsonPrimitive(isAccepted));
      line = child.read();
    }
    if (handlerFailure != null) {
      throw handlerFailure;
    }
    if (line.has("error")) {
      throw exceptionFor(line.getAsJsonObject("error"));
    }
    if (!line.has("result")) {
      throw new IOException("its answer has no result");
    }
    return line.get("result");
  }

  private static RuntimeException exceptionFor(JsonObject error) {
    String message = error.get("message").getAsString();
    switch (error.get("kind").getAsString()) {
      case "configuration":
        return new ConfigurationException(message);
      case "connectionFailed":
        return new ConnectionFailedException(message);
      case "io":
        return new ConnectorIOException(message);
      case "timeout":
        return new OperationTimeoutException(message);
      case "credentials":
        return new InvalidCredentialException(message);
      case "permission":
        return new PermissionDeniedException(message);
      case "unsupported":
        return new UnsupportedOperationException(message);
      case "recordsLost":
        return new PreconditionFailedException(message);
      default:
        return new ConnectorException(message);
    }
  }
}
