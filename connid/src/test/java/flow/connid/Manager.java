package flow.connid;

import java.io.File;
import java.net.MalformedURLException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.identityconnectors.framework.api.APIConfiguration;
import org.identityconnectors.framework.api.ConnectorFacade;
import org.identityconnectors.framework.api.ConnectorFacadeFactory;
import org.identityconnectors.framework.api.ConnectorInfo;
import org.identityconnectors.framework.api.ConnectorInfoManagerFactory;
import org.identityconnectors.framework.common.objects.ObjectClass;
import org.identityconnectors.framework.common.objects.SyncDelta;
import org.identityconnectors.framework.common.objects.SyncToken;

/** Loads the bundle from its jar, as an identity manager does. */
final class Manager {
  private static final String SCHEMA =
      "{'type': 'object', 'required': ['id'], 'properties': {'id': {'type': 'string'},"
          + " 'login': {'type': 'string'}, 'age': {'type': ['integer', 'null']},"
          + " 'roles': {'type': 'array', 'items': {'type': 'object',"
          + " 'properties': {'name': {'type': 'string'}}}}}}";

  private Manager() {}

  /** Connects, says so, and waits to be killed. */
  public static void main(String[] arguments) throws Exception {
    facade(arguments[0], Map.of()).test();
    System.out.println("connected");
    System.in.read();
  }

  static String property(String name) {
    return Objects.requireNonNull(
        System.getProperty(name), name + " is not set; run `cargo test -p flow-cli connid`");
  }

  /** JSON with fewer backslashes. */
  static String json(String text) {
    return text.replace('\'', '"');
  }

  static ConnectorInfo bundle() throws MalformedURLException {
    return ConnectorInfoManagerFactory.getInstance()
        .getLocalManager(new File(property("flow.bundle")).toURI().toURL())
        .getConnectorInfos()
        .get(0);
  }

  static ConnectorFacade facade(String topic, Map<String, Object> more)
      throws MalformedURLException {
    Map<String, Object> properties = new HashMap<>();
    properties.put("flowCommand", property("flow.command"));
    properties.put("bootstrapServers", property("flow.brokers"));
    properties.put("consumerNameOfTopic", topic);
    properties.put("consumerGroupId", topic);
    properties.put("messageSchema", json(SCHEMA));
    properties.put("uniqueAttribute", "id");
    properties.put("nameAttribute", "login");
    properties.put("dateField", "");
    properties.put("pollTimeoutMs", 30_000);
    properties.putAll(more);
    APIConfiguration configuration = bundle().createDefaultAPIConfiguration();
    properties.forEach(configuration.getConfigurationProperties()::setPropertyValue);
    // The framework refuses pages while its own filter is in effect.
    configuration.getResultsHandlerConfiguration().setFilteredResultsHandlerInValidationMode(true);
    return ConnectorFacadeFactory.getInstance().newInstance(configuration);
  }

  static List<SyncDelta> changes(ConnectorFacade facade, SyncToken token) {
    List<SyncDelta> changes = new ArrayList<>();
    facade.sync(ObjectClass.ACCOUNT, token, changes::add, null);
    return changes;
  }
}
