package flow.connid;

import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;
import static org.identityconnectors.framework.common.objects.ObjectClass.ACCOUNT;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.identityconnectors.common.security.GuardedString;
import org.identityconnectors.framework.api.ConfigurationProperties;
import org.identityconnectors.framework.api.ConfigurationProperty;
import org.identityconnectors.framework.api.ConnectorFacade;
import org.identityconnectors.framework.api.ConnectorFacadeFactory;
import org.identityconnectors.framework.common.exceptions.ConfigurationException;
import org.identityconnectors.framework.common.exceptions.ConnectionBrokenException;
import org.identityconnectors.framework.common.exceptions.ConnectionFailedException;
import org.identityconnectors.framework.common.exceptions.InvalidCredentialException;
import org.identityconnectors.framework.common.exceptions.PreconditionFailedException;
import org.identityconnectors.framework.common.objects.AttributeInfo;
import org.identityconnectors.framework.common.objects.AttributeInfoUtil;
import org.identityconnectors.framework.common.objects.ConnectorObject;
import org.identityconnectors.framework.common.objects.Name;
import org.identityconnectors.framework.common.objects.ObjectClass;
import org.identityconnectors.framework.common.objects.OperationOptionsBuilder;
import org.identityconnectors.framework.common.objects.ScriptContext;
import org.identityconnectors.framework.common.objects.SearchResult;
import org.identityconnectors.framework.common.objects.SyncDelta;
import org.identityconnectors.framework.common.objects.SyncToken;
import org.identityconnectors.framework.common.objects.Uid;
import org.identityconnectors.framework.common.objects.filter.Filter;
import org.identityconnectors.framework.common.objects.filter.FilterBuilder;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Every operation, through the real framework's facade and against a real broker. */
class BundleTest {
  private Topic topic;
  private ConnectorFacade facade;

  @BeforeEach
  void connect() throws Exception {
    topic = new Topic();
    facade = with(Map.of());
  }

  @AfterEach
  void noChildOutlivesItsConnector() throws Exception {
    List<ProcessHandle> children = children();
    ConnectorFacadeFactory.getInstance().dispose();
    topic.close();
    for (ProcessHandle child : children) {
      child.onExit().get(1, TimeUnit.MINUTES);
    }
  }

  @Test
  void everyPropertyHasItsLabelAndHelpAndSecretsAreGuarded() throws Exception {
    assertEquals("Flow Meta connector", Manager.bundle().getConnectorDisplayName());
    ConfigurationProperties properties =
        Manager.bundle().createDefaultAPIConfiguration().getConfigurationProperties();
    for (String name : properties.getPropertyNames()) {
      ConfigurationProperty property = properties.getProperty(name);
      assertNotEquals("none", property.getDisplayName("none"), name);
      assertNotEquals("none", property.getHelpMessage("none"), name);
      assertEquals(name.matches("saslPassword|secret.*"), property.isConfidential(), name);
    }
  }

  @Test
  void theSchemaHasTheUidTheNameAndEachDeclaredAttribute() {
    facade.validate();
    facade.test();
    Map<String, AttributeInfo> attributes =
        AttributeInfoUtil.toMap(
            facade.schema().findObjectClassInfo(ObjectClass.ACCOUNT_NAME).getAttributeInfo());
    assertTrue(attributes.get(Uid.NAME).isRequired() && attributes.get(Name.NAME).isRequired());
    assertEquals(Long.class, attributes.get("age").getType());
    assertTrue(attributes.get("roles.name").isMultiValued());
  }

  @Test
  void createsUpdatesAndDeletesArriveAndLookupsFollowThem() throws Exception {
    facade = with(Map.of("deleteWhenField", "event", "deleteWhenValues", new String[] {"left"}));
    topic.write("a", "{'id': 'a', 'login': 'adä', 'age': 36, 'roles': [{'name': 'x'}], 'n': 1}");
    ConnectorObject created = lookup("a");
    assertEquals("adä", created.getName().getNameValue());
    assertEquals(List.of(36L), created.getAttributeByName("age").getValue());
    assertEquals(List.of("{\"name\":\"x\"}"), created.getAttributeByName("roles").getValue());
    assertNull(created.getAttributeByName("n"));

    topic.write("a", "{'id': 'a', 'roles': []}");
    topic.write("a", "{'id': 'a', 'age': 'old'}");
    assertEquals(List.of(), lookup("a").getAttributeByName("roles.name").getValue());

    topic.writeUsers("b");
    topic.write("a", null);
    topic.write("b", "{'id': 'b', 'event': 'left'}");
    assertNull(lookup("a"));
    assertNull(lookup("b"));
    assertEquals(
        "CREATE_OR_UPDATE a, CREATE_OR_UPDATE a, CREATE_OR_UPDATE b, DELETE a, DELETE b",
        describe(Manager.changes(facade, null)));
  }

  @Test
  void searchesComeInPagesByCookieOrByOffsetAfterTheirFilter() throws Exception {
    topic.writeUsers("e", "d", "c", "b", "a");
    topic.write("c", null);
    assertEquals("a b d e, then null", page(null, new OperationOptionsBuilder()));
    assertEquals("a b, then b", page(null, pagesOf(2)));
    killChildren();
    assertEquals("d e, then null", page(null, pagesOf(2).setPagedResultsCookie("b")));
    assertEquals("b d, then d", page(null, pagesOf(2).setPagedResultsOffset(2)));
    assertEquals("d, then d", page(FilterBuilder.greaterThan(new Name("user-b")), pagesOf(1)));
    assertEquals("d, then null", page(FilterBuilder.equalTo(new Name("user-d")), pagesOf(1)));
  }

  @Test
  void syncGoesOnFromItsTokenAfterTheChildWasKilled() throws Exception {
    topic.writeUsers("a");
    SyncToken token = facade.getLatestSyncToken(ACCOUNT);
    topic.writeUsers("b", "c");
    killChildren();
    List<SyncDelta> changes = Manager.changes(facade, token);
    assertEquals("CREATE_OR_UPDATE b, CREATE_OR_UPDATE c", describe(changes));
    killChildren();
    token = changes.get(0).getToken();
    assertEquals("CREATE_OR_UPDATE c", describe(Manager.changes(facade, token)));
  }

  @Test
  void childThatDiesInTheMiddleOfSyncCostsNoChange() throws Exception {
    // More than the framework's buffer holds, and than one read of the connector takes.
    for (int id = 0; id < 600; id++) {
      topic.writeUsers(String.valueOf(id));
    }
    List<SyncDelta> handled = new ArrayList<>();
    Executable interrupted =
        () ->
            facade.sync(
                ACCOUNT,
                null,
                delta -> {
                  children().forEach(ProcessHandle::destroyForcibly);
                  return handled.add(delta);
                },
                null);
    assertThrows(ConnectionBrokenException.class, interrupted);
    handled.addAll(Manager.changes(facade, handled.get(handled.size() - 1).getToken()));
    assertEquals(600, handled.size());
    assertEquals(describe(Manager.changes(facade, null)), describe(handled));
  }

  @Test
  void nothingIsAcknowledgedThatTheManagerHasNotAccepted() throws Exception {
    topic.writeUsers("a", "b", "c");
    assertNull(facade.sync(ACCOUNT, null, delta -> false, null));
    facade.search(ACCOUNT, null, object -> false, null);
    assertEquals(List.of(Map.of("command", "GET_OFFSET", "offsets", Map.of("0", 0L))), offset());

    // With no change to lose, the token also gets past records that are withheld.
    SyncToken afterUsers = facade.getLatestSyncToken(ACCOUNT);
    topic.write("d", "not JSON");
    SyncToken last = facade.sync(ACCOUNT, afterUsers, delta -> false, null);
    assertEquals(facade.getLatestSyncToken(ACCOUNT), last);
  }

  @Test
  void scriptsCommit() throws Exception {
    topic.writeUsers("a", "b");
    run("{'command': 'SEEK', 'partition': 0, 'offset': 1}, {'command': 'COMMIT'}");
    assertEquals(List.of(Map.of("command", "GET_OFFSET", "offsets", Map.of("0", 1L))), offset());
    assertEquals("CREATE_OR_UPDATE b", describe(Manager.changes(facade, null)));
  }

  @Test
  void errorsAreThoseOfConnId() throws Exception {
    fails(ConfigurationException.class, "flowCommand", with(Map.of("flowCommand", "/no"))::test);
    fails(ConfigurationException.class, "pollTimeout", with(Map.of("pollTimeoutMs", 0))::validate);
    fails(ConfigurationException.class, "absent", Manager.facade("absent", Map.of())::test);
    String twice = Manager.json("{'properties': {'Role': {}, 'role': {}}}");
    fails(ConfigurationException.class, "twice", with(Map.of("messageSchema", twice))::schema);
    Map<String, Object> closed = Map.of("bootstrapServers", "127.0.0.1:1", "requestTimeoutMs", 900);
    fails(ConnectionFailedException.class, "127.0.0.1:1", with(closed)::test);
    fails(
        UnsupportedOperationException.class,
        "Script language not supported",
        () -> facade.runScriptOnResource(new ScriptContext("groovy", "1", Map.of()), null));
    fails(
        UnsupportedOperationException.class,
        "__GROUP__",
        () -> facade.getObject(ObjectClass.GROUP, new Uid("a"), null));

    SyncToken token = facade.getLatestSyncToken(ACCOUNT);
    topic.writeUsers("a", "b");
    topic.deleteBefore(1);
    fails(PreconditionFailedException.class, "deleted", () -> Manager.changes(facade, token));
    fails(PreconditionFailedException.class, "allowPartialTopic", () -> lookup("a"));
  }

  @Test
  void passwordsLogInAndReachNoCommandLineOrEnvironment() throws Exception {
    String password = Manager.property("flow.password");
    loggingIn(password).test();
    for (ProcessHandle child : children()) {
      for (String file : List.of("cmdline", "environ")) {
        byte[] bytes = Files.readAllBytes(Path.of("/proc", String.valueOf(child.pid()), file));
        // Maven passes its own arguments on in the environment, and one of them is the password.
        String text = new String(bytes, StandardCharsets.UTF_8).replace("password=" + password, "");
        assertFalse(text.contains(password), file);
      }
    }
    assertEquals(1, children().size());
    Exception refused = assertThrows(InvalidCredentialException.class, loggingIn("wrong1")::test);
    assertFalse(refused.getMessage().contains("wrong1"));
  }

  @Test
  void theChildEndsWhenItsParentIsKilled() throws Exception {
    List<String> command = new ArrayList<>();
    command.add(Path.of(Manager.property("java.home"), "bin", "java").toString());
    for (String name : List.of("java.class.path", "flow.bundle", "flow.command", "flow.brokers")) {
      command.add("-D" + name + "=" + Manager.property(name));
    }
    command.addAll(List.of(Manager.class.getName(), topic.name));
    Process parent = new ProcessBuilder(command).redirectErrorStream(true).start();
    BufferedReader output =
        new BufferedReader(new InputStreamReader(parent.getInputStream(), StandardCharsets.UTF_8));
    assertTrue(output.lines().anyMatch("connected"::equals));
    ProcessHandle child = parent.children().findAny().orElseThrow();
    parent.destroyForcibly().waitFor();
    // In a container nothing may reap an orphan, which then stays listed, with no command.
    for (int waited = 0; child.info().command().isPresent(); waited++) {
      assertTrue(waited < 600, "the child is still running");
      Thread.sleep(100);
    }
  }

  private ConnectorFacade with(Map<String, Object> properties) throws Exception {
    return Manager.facade(topic.name, properties);
  }

  private ConnectorFacade loggingIn(String password) throws Exception {
    Map<String, Object> properties = new HashMap<>();
    properties.put("bootstrapServers", Manager.property("flow.secureBrokers"));
    properties.put("kafkaProperties", Manager.property("flow.login").split(","));
    properties.put("saslPassword", new GuardedString(password.toCharArray()));
    return with(properties);
  }

  private ConnectorObject lookup(String uid) {
    return facade.getObject(ACCOUNT, new Uid(uid), null);
  }

  private static OperationOptionsBuilder pagesOf(int size) {
    return new OperationOptionsBuilder().setPageSize(size);
  }

  private String page(Filter filter, OperationOptionsBuilder options) {
    List<String> uids = new ArrayList<>();
    SearchResult result =
        facade.search(
            ACCOUNT, filter, object -> uids.add(object.getUid().getUidValue()), options.build());
    return String.join(" ", uids) + ", then " + result.getPagedResultsCookie();
  }

  private Object run(String commands) {
    String text = Manager.json("{'commands': [" + commands + "]}");
    return facade.runScriptOnResource(new ScriptContext("KAFKA_EXECUTOR", text, Map.of()), null);
  }

  private Object offset() {
    return run("{'command': 'GET_OFFSET', 'partition': 0}");
  }

  private static String describe(List<SyncDelta> changes) {
    return changes.stream()
        .map(change -> change.getDeltaType() + " " + change.getUid().getUidValue())
        .collect(joining(", "));
  }

  private static List<ProcessHandle> children() {
    return ProcessHandle.current()
        .children()
        .filter(child -> child.info().command().isPresent())
        .collect(toList());
  }

  private static void killChildren() {
    assertFalse(children().isEmpty());
    children().forEach(ProcessHandle::destroyForcibly);
  }

  private static void fails(Class<? extends Exception> type, String mention, Executable call) {
    String message = assertThrows(type, call).getMessage();
    assertTrue(message.contains(mention), message);
  }
}
