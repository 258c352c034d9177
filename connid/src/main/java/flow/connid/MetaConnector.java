package flow.connid;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.ToNumberPolicy;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import org.identityconnectors.framework.common.exceptions.ConfigurationException;
import org.identityconnectors.framework.common.objects.ObjectClass;
import org.identityconnectors.framework.common.objects.OperationOptionInfoBuilder;
import org.identityconnectors.framework.common.objects.OperationOptions;
import org.identityconnectors.framework.common.objects.ResultsHandler;
import org.identityconnectors.framework.common.objects.Schema;
import org.identityconnectors.framework.common.objects.SchemaBuilder;
import org.identityconnectors.framework.common.objects.ScriptContext;
import org.identityconnectors.framework.common.objects.SearchResult;
import org.identityconnectors.framework.common.objects.SyncDelta;
import org.identityconnectors.framework.common.objects.SyncDeltaBuilder;
import org.identityconnectors.framework.common.objects.SyncDeltaType;
import org.identityconnectors.framework.common.objects.SyncResultsHandler;
import org.identityconnectors.framework.common.objects.SyncToken;
import org.identityconnectors.framework.common.objects.Uid;
import org.identityconnectors.framework.common.objects.filter.Filter;
import org.identityconnectors.framework.common.objects.filter.FilterTranslator;
import org.identityconnectors.framework.spi.Configuration;
import org.identityconnectors.framework.spi.ConnectorClass;
import org.identityconnectors.framework.spi.PoolableConnector;
import org.identityconnectors.framework.spi.SearchResultsHandler;
import org.identityconnectors.framework.spi.SyncTokenResultsHandler;
import org.identityconnectors.framework.spi.operations.SchemaOp;
import org.identityconnectors.framework.spi.operations.ScriptOnResourceOp;
import org.identityconnectors.framework.spi.operations.SearchOp;
import org.identityconnectors.framework.spi.operations.SyncOp;
import org.identityconnectors.framework.spi.operations.TestOp;

/**
 * ConnId's operations, each passed on to a {@code flow meta serve} of this connector's own.
 *
 * <p>By default the framework puts a buffer between a connector and the manager's handler. An
 * answer of "handled" then says only that the buffer had room. So nothing here commits an offset,
 * and no token goes out that is past a change which the manager may not have seen.
 */
@ConnectorClass(displayNameKey = "connector.display", configurationClass = MetaConfiguration.class)
public final class MetaConnector
    implements PoolableConnector, TestOp, SchemaOp, SearchOp<Filter>, SyncOp, ScriptOnResourceOp {
  private static final Gson GSON =
      new GsonBuilder().setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE).create();

  private MetaConfiguration configuration;
  private Server server;

  @Override
  public Configuration getConfiguration() {
    return configuration;
  }

  @Override
  public void init(Configuration given) {
    configuration = (MetaConfiguration) given;
    server = new Server(configuration);
  }

  @Override
  public void checkAlive() {
    // A child that has died is started again by the next call.
  }

  @Override
  public void dispose() {
    server.close();
  }

  @Override
  public void test() {
    server.ask(Server.request("test"));
  }

  @Override
  public Schema schema() {
    SchemaBuilder schema = new SchemaBuilder(MetaConnector.class);
    schema.defineObjectClass(mapping().info());
    schema.defineOperationOption(OperationOptionInfoBuilder.buildPageSize(), SearchOp.class);
    schema.defineOperationOption(
        OperationOptionInfoBuilder.buildPagedResultsCookie(), SearchOp.class);
    schema.defineOperationOption(
        OperationOptionInfoBuilder.buildPagedResultsOffset(), SearchOp.class);
    return schema.build();
  }

  @Override
  public FilterTranslator<Filter> createFilterTranslator(
      ObjectClass objectClass, OperationOptions options) {
    return filter -> filter == null ? List.of() : List.of(filter);
  }

  @Override
  public void executeQuery(
      ObjectClass objectClass, Filter filter, ResultsHandler handler, OperationOptions options) {
    SearchResult result = new Search(filter, handler, options).run(server, mappingOf(objectClass));
    if (handler instanceof SearchResultsHandler) {
      ((SearchResultsHandler) handler).handleResult(result);
    }
  }

  @Override
  public void sync(
      ObjectClass objectClass,
      SyncToken token,
      SyncResultsHandler handler,
      OperationOptions options) {
    Mapping mapping = mappingOf(objectClass);
    JsonObject request = Server.request("sync");
    request.addProperty("token", token == null ? null : String.valueOf(token.getValue()));
    AtomicBoolean hadChanges = new AtomicBoolean();
    JsonElement last =
        server.ask(
            request,
            item -> {
              hadChanges.set(true);
              return handler.handle(deltaOf(item, mapping));
            });
    // After changes, the manager goes on from the token of the last that it has really handled.
    if (!hadChanges.get() && handler instanceof SyncTokenResultsHandler) {
      ((SyncTokenResultsHandler) handler).handleResult(tokenIn(last));
    }
  }

  @Override
  public SyncToken getLatestSyncToken(ObjectClass objectClass) {
    mappingOf(objectClass);
    return tokenIn(server.ask(Server.request("latestToken")));
  }

  @Override
  public Object runScriptOnResource(ScriptContext script, OperationOptions options) {
    if (!script.getScriptArguments().isEmpty()) {
      throw new ConfigurationException("a script takes no arguments; put the values in its text");
    }
    JsonObject request = Server.request("script");
    request.addProperty("language", script.getScriptLanguage());
    request.addProperty("text", script.getScriptText());
    return GSON.fromJson(server.askOnce(request, item -> false), Object.class);
  }

  /** It is asked for each time, since a new child may have read a changed schema file. */
  private Mapping mapping() {
    return new Mapping(server.ask(Server.request("schema")).getAsJsonObject());
  }

  private Mapping mappingOf(ObjectClass wanted) {
    Mapping mapping = mapping();
    if (!wanted.equals(mapping.objectClass()) && !wanted.equals(ObjectClass.ALL)) {
      throw new UnsupportedOperationException(
          "the connector serves " + mapping.objectClass() + ", not " + wanted);
    }
    return mapping;
  }

  private static SyncDelta deltaOf(JsonObject item, Mapping mapping) {
    SyncDeltaBuilder delta = new SyncDeltaBuilder();
    delta.setDeltaType(SyncDeltaType.valueOf(item.get("type").getAsString()));
    delta.setObjectClass(mapping.objectClass());
    delta.setUid(new Uid(item.get("uid").getAsString()));
    delta.setToken(tokenIn(item));
    if (item.has("object")) {
      delta.setObject(mapping.object(item.getAsJsonObject("object")));
    }
    return delta.build();
  }

  private static SyncToken tokenIn(JsonElement json) {
    return new SyncToken(json.getAsJsonObject().get("token").getAsString());
  }
}
