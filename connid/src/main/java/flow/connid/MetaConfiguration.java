package flow.connid;

import org.identityconnectors.common.security.GuardedString;
import org.identityconnectors.framework.common.objects.ObjectClass;
import org.identityconnectors.framework.spi.AbstractConfiguration;
import org.identityconnectors.framework.spi.ConfigurationProperty;

/**
 * The properties that a manager shows in its form. Their labels and help texts are in
 * Messages.properties. One that is left empty has the default of {@code flow}.
 */
public final class MetaConfiguration extends AbstractConfiguration {
  private String flowCommand = "flow";
  private String bootstrapServers;
  private String consumerNameOfTopic;
  private String consumerGroupId;
  private String messageSchema;
  private String uniqueAttribute;
  private String nameAttribute;
  private String objectClass = ObjectClass.ACCOUNT_NAME;
  private String deleteWhenField;
  private String[] deleteWhenValues;
  private Boolean allowPartialTopic;
  private String consumerPartitionOfTopic;
  private String producerNameOfTopic;
  private String verificationResultTopic;
  private String verificationSchema;
  private Integer pollTimeoutMs;
  private Integer requestTimeoutMs;
  private String dateField;
  private String dateFormat;
  private Integer dateMaxAgeSec;
  private Integer dateMaxFutureSec;
  private String versionRules;
  private String[] kafkaProperties;
  private GuardedString saslPassword;
  private GuardedString[] secretKafkaProperties;

  /** Has {@code flow} check the configuration, which does not contact Kafka. */
  @Override
  public void validate() {
    try (Server server = new Server(this)) {
      server.start();
    }
  }

  @ConfigurationProperty(order = 1, required = true)
  public String getFlowCommand() {
    return flowCommand;
  }

  public void setFlowCommand(String value) {
    flowCommand = value;
  }

  @ConfigurationProperty(order = 2, required = true)
  public String getBootstrapServers() {
    return bootstrapServers;
  }

  public void setBootstrapServers(String value) {
    bootstrapServers = value;
  }

  @ConfigurationProperty(order = 3, required = true)
  public String getConsumerNameOfTopic() {
    return consumerNameOfTopic;
  }

  public void setConsumerNameOfTopic(String value) {
    consumerNameOfTopic = value;
  }

  @ConfigurationProperty(order = 4, required = true)
  public String getConsumerGroupId() {
    return consumerGroupId;
  }

  public void setConsumerGroupId(String value) {
    consumerGroupId = value;
  }

  @ConfigurationProperty(order = 5, required = true)
  public String getMessageSchema() {
    return messageSchema;
  }

  public void setMessageSchema(String value) {
    messageSchema = value;
  }

  @ConfigurationProperty(order = 6, required = true)
  public String getUniqueAttribute() {
    return uniqueAttribute;
  }

  public void setUniqueAttribute(String value) {
    uniqueAttribute = value;
  }

  @ConfigurationProperty(order = 7)
  public String getNameAttribute() {
    return nameAttribute;
  }

  public void setNameAttribute(String value) {
    nameAttribute = value;
  }

  @ConfigurationProperty(order = 8)
  public String getObjectClass() {
    return objectClass;
  }

  public void setObjectClass(String value) {
    objectClass = value;
  }

  @ConfigurationProperty(order = 9)
  public String getDeleteWhenField() {
    return deleteWhenField;
  }

  public void setDeleteWhenField(String value) {
    deleteWhenField = value;
  }

  @ConfigurationProperty(order = 10)
  public String[] getDeleteWhenValues() {
    return deleteWhenValues;
  }

  public void setDeleteWhenValues(String[] value) {
    deleteWhenValues = value;
  }

  @ConfigurationProperty(order = 11)
  public Boolean getAllowPartialTopic() {
    return allowPartialTopic;
  }

  public void setAllowPartialTopic(Boolean value) {
    allowPartialTopic = value;
  }

  @ConfigurationProperty(order = 12)
  public String getConsumerPartitionOfTopic() {
    return consumerPartitionOfTopic;
  }

  public void setConsumerPartitionOfTopic(String value) {
    consumerPartitionOfTopic = value;
  }

  @ConfigurationProperty(order = 13)
  public String getProducerNameOfTopic() {
    return producerNameOfTopic;
  }

  public void setProducerNameOfTopic(String value) {
    producerNameOfTopic = value;
  }

  @ConfigurationProperty(order = 14)
  public String getVerificationResultTopic() {
    return verificationResultTopic;
  }

  public void setVerificationResultTopic(String value) {
    verificationResultTopic = value;
  }

  @ConfigurationProperty(order = 15)
  public String getVerificationSchema() {
    return verificationSchema;
  }

  public void setVerificationSchema(String value) {
    verificationSchema = value;
  }

  @ConfigurationProperty(order = 16)
  public Integer getPollTimeoutMs() {
    return pollTimeoutMs;
  }

  public void setPollTimeoutMs(Integer value) {
    pollTimeoutMs = value;
  }

  @ConfigurationProperty(order = 17)
  public Integer getRequestTimeoutMs() {
    return requestTimeoutMs;
  }

  public void setRequestTimeoutMs(Integer value) {
    requestTimeoutMs = value;
  }

  @ConfigurationProperty(order = 18)
  public String getDateField() {
    return dateField;
  }

  public void setDateField(String value) {
    dateField = value;
  }

  @ConfigurationProperty(order = 19)
  public String getDateFormat() {
    return dateFormat;
  }

  public void setDateFormat(String value) {
    dateFormat = value;
  }

  @ConfigurationProperty(order = 20)
  public Integer getDateMaxAgeSec() {
    return dateMaxAgeSec;
  }

  public void setDateMaxAgeSec(Integer value) {
    dateMaxAgeSec = value;
  }

  @ConfigurationProperty(order = 21)
  public Integer getDateMaxFutureSec() {
    return dateMaxFutureSec;
  }

  public void setDateMaxFutureSec(Integer value) {
    dateMaxFutureSec = value;
  }

  @ConfigurationProperty(order = 22)
  public String getVersionRules() {
    return versionRules;
  }

  public void setVersionRules(String value) {
    versionRules = value;
  }

  @ConfigurationProperty(order = 23)
  public String[] getKafkaProperties() {
    return kafkaProperties;
  }

  public void setKafkaProperties(String[] value) {
    kafkaProperties = value;
  }

  @ConfigurationProperty(order = 24, confidential = true)
  public GuardedString getSaslPassword() {
    return saslPassword;
  }

  public void setSaslPassword(GuardedString value) {
    saslPassword = value;
  }

  @ConfigurationProperty(order = 25, confidential = true)
  public GuardedString[] getSecretKafkaProperties() {
    return secretKafkaProperties;
  }

  public void setSecretKafkaProperties(GuardedString[] value) {
    secretKafkaProperties = value;
  }
}
