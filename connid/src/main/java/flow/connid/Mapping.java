package flow.connid;

import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import org.identityconnectors.framework.common.exceptions.ConfigurationException;
import org.identityconnectors.framework.common.objects.AttributeInfoBuilder;
import org.identityconnectors.framework.common.objects.ConnectorObject;
import org.identityconnectors.framework.common.objects.ConnectorObjectBuilder;
import org.identityconnectors.framework.common.objects.Name;
import org.identityconnectors.framework.common.objects.ObjectClass;
import org.identityconnectors.framework.common.objects.ObjectClassInfo;
import org.identityconnectors.framework.common.objects.ObjectClassInfoBuilder;
import org.identityconnectors.framework.common.objects.Uid;

/** Turns the schema and the objects of {@code flow} into those of ConnId. */
final class Mapping {
  /** A type that is not here is given as text, since ConnId has no "any". */
  private static final Map<String, Class<?>> TYPES =
      Map.of("integer", Long.class, "number", Double.class, "boolean", Boolean.class);

  /** ConnId has these beside an object's attributes. */
  private static final Set<String> IDENTIFIERS = Set.of(Uid.NAME, Name.NAME);

  private final ObjectClass objectClass;
  private final JsonObject declared;

  Mapping(JsonObject schema) {
    objectClass = new ObjectClass(schema.get("objectClass").getAsString());
    declared = schema.getAsJsonObject("attributes");
    Set<String> names = new TreeSet<>(String.CASE_INSENSITIVE_ORDER);
    for (String name : declared.keySet()) {
      if (!names.add(name)) {
        throw new ConfigurationException(
            "`messageSchema` declares `" + name + "` twice to ConnId, which ignores case");
      }
    }
  }

  ObjectClass objectClass() {
    return objectClass;
  }

  ObjectClassInfo info() {
    ObjectClassInfoBuilder info = new ObjectClassInfoBuilder();
    info.setType(objectClass.getObjectClassValue());
    for (String name : declared.keySet()) {
      JsonObject attribute = declared.getAsJsonObject(name);
      info.addAttributeInfo(
          new AttributeInfoBuilder(name, typeOf(name))
              .setRequired(attribute.get("required").getAsBoolean())
              .setMultiValued(attribute.get("multiValued").getAsBoolean())
              .setCreateable(false)
              .setUpdateable(false)
              .build());
    }
    return info.build();
  }

  /** It leaves out what the schema does not declare, for which a manager has no place. */
  ConnectorObject object(JsonObject json) {
    ConnectorObjectBuilder object = new ConnectorObjectBuilder().setObjectClass(objectClass);
    JsonObject attributes = json.getAsJsonObject("attributes");
    for (String name : attributes.keySet()) {
      if (declared.has(name) && !IDENTIFIERS.contains(name)) {
        Class<?> type = typeOf(name);
        List<Object> values = new ArrayList<>();
        attributes.getAsJsonArray(name).forEach(value -> values.add(valueOf(value, type)));
        object.addAttribute(name, values);
      }
    }
    object.setUid(json.get("uid").getAsString());
    object.setName(json.get("name").getAsString());
    return object.build();
  }

  private Class<?> typeOf(String attribute) {
    String type = declared.getAsJsonObject(attribute).get("type").getAsString();
    return TYPES.getOrDefault(type, String.class);
  }

  /** A value that does not fit its type stays as it is written. The manager decides about it. */
  private static Object valueOf(JsonElement value, Class<?> type) {
    if (type == Boolean.class && value.getAsJsonPrimitive().isBoolean()) {
      return value.getAsBoolean();
    }
    if (type == Double.class && value.getAsJsonPrimitive().isNumber()) {
      return value.getAsDouble();
    }
    if (type == Long.class && value.getAsJsonPrimitive().isNumber()) {
      BigDecimal number = value.getAsBigDecimal();
      if (number.compareTo(BigDecimal.valueOf(number.longValue())) == 0) {
        return number.longValue();
      }
    }
    return value.getAsString();
  }
}
