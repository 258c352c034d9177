package flow.connid;

import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.JsonParser;
import java.util.stream.Stream;
import org.identityconnectors.common.security.GuardedString;
import org.identityconnectors.common.security.SecurityUtil;
import org.identityconnectors.framework.common.exceptions.ConfigurationException;

/** Turns the manager's form into the configuration that {@code flow} reads and checks. */
final class ConfigurationJson {
  private static final Gson GSON = new Gson();

  private ConfigurationJson() {}

  /** The result has the secrets in it, so it must go nowhere but to the child's input. */
  static JsonObject of(MetaConfiguration given) {
    JsonObject json = new JsonObject();
    put(json, "bootstrapServers", given.getBootstrapServers());
    put(json, "consumerNameOfTopic", given.getConsumerNameOfTopic());
    put(json, "consumerGroupId", given.getConsumerGroupId());
    put(json, "messageSchema", given.getMessageSchema());
    put(json, "uniqueAttribute", given.getUniqueAttribute());
    put(json, "nameAttribute", given.getNameAttribute());
    put(json, "objectClass", given.getObjectClass());
    put(json, "allowPartialTopic", given.getAllowPartialTopic());
    put(json, "consumerPartitionOfTopic", given.getConsumerPartitionOfTopic());
    put(json, "producerNameOfTopic", given.getProducerNameOfTopic());
    put(json, "verificationResultTopic", given.getVerificationResultTopic());
    put(json, "verificationSchema", given.getVerificationSchema());
    put(json, "pollTimeoutMs", given.getPollTimeoutMs());
    put(json, "requestTimeoutMs", given.getRequestTimeoutMs());
    put(json, "dateField", given.getDateField());
    put(json, "dateFormat", given.getDateFormat());
    put(json, "dateMaxAgeSec", given.getDateMaxAgeSec());
    put(json, "dateMaxFutureSec", given.getDateMaxFutureSec());

    JsonObject deleteWhen = new JsonObject();
    put(deleteWhen, "field", given.getDeleteWhenField());
    String[] values = filled(given.getDeleteWhenValues()).toArray(String[]::new);
    put(deleteWhen, "values", values.length == 0 ? null : values);
    if (!deleteWhen.isEmpty()) {
      json.add("deleteWhen", deleteWhen);
    }
    if (!isBlank(given.getVersionRules())) {
      try {
        json.add("versionRules", JsonParser.parseString(given.getVersionRules()));
      } catch (JsonParseException e) {
        throw new ConfigurationException("`versionRules` is not JSON: " + e.getMessage(), e);
      }
    }
    json.add("kafkaProperties", kafkaProperties(given));
    return json;
  }

  private static JsonObject kafkaProperties(MetaConfiguration given) {
    JsonObject properties = new JsonObject();
    filled(given.getKafkaProperties())
        .forEach(pair -> addPair(properties, "kafkaProperties", pair));
    filled(given.getSecretKafkaProperties())
        .map(SecurityUtil::decrypt)
        .forEach(pair -> addPair(properties, "secretKafkaProperties", pair));
    GuardedString password = given.getSaslPassword();
    put(properties, "sasl.password", password == null ? null : SecurityUtil.decrypt(password));
    return properties;
  }

  private static void addPair(JsonObject properties, String key, String pair) {
    String[] parts = pair.split("=", 2);
    // Anything else may be a secret that has lost its name, so the message quotes nothing.
    if (parts.length != 2 || !parts[0].strip().matches("[a-z0-9._]+")) {
      throw new ConfigurationException("each value of `" + key + "` must be NAME=VALUE");
    }
    properties.addProperty(parts[0].strip(), parts[1]);
  }

  /** A form gives a field that was left empty as null or as empty text. */
  private static boolean isBlank(Object value) {
    return value == null || (value instanceof String && ((String) value).isBlank());
  }

  private static <T> Stream<T> filled(T[] values) {
    return Stream.ofNullable(values).flatMap(Stream::of).filter(value -> !isBlank(value));
  }

  private static void put(JsonObject json, String key, Object value) {
    if (!isBlank(value)) {
      json.add(key, GSON.toJsonTree(value));
    }
  }
}
