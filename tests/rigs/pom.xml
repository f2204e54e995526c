<!-- The jars of an Apache Pulsar broker. Nothing is built: pulsar_jars.py copies the dependencies. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>armada-py</groupId>
  <artifactId>pulsar-rig</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <properties>
    <pulsar.version>4.0.7</pulsar.version>
  </properties>

  <!-- Pulsar's own POM names these two. Switched off, so that every jar comes from Maven's default repository. -->
  <repositories>
    <repository>
      <id>confluent</id>
      <url>file:///unused</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
    <repository>
      <id>maven.restlet.org</id>
      <url>file:///unused</url>
      <releases><enabled>false</enabled></releases>
      <snapshots><enabled>false</enabled></snapshots>
    </repository>
  </repositories>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>org.apache.pulsar</groupId>
        <artifactId>pulsar</artifactId>
        <version>${pulsar.version}</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <dependencies>
    <dependency>
      <groupId>org.apache.pulsar</groupId>
      <artifactId>pulsar-broker</artifactId>
      <version>${pulsar.version}</version>
      <!-- Clients of metadata stores that a standalone broker does not use. -->
      <exclusions>
        <exclusion><groupId>org.apache.pulsar</groupId><artifactId>jetcd-core-shaded</artifactId></exclusion>
        <exclusion><groupId>io.streamnative.oxia</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>io.github.oxia-db</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
