# Compile a project with Maven offline, with the plugins in Debian's repository.
# needs: maven default-jdk-headless libmaven-compiler-plugin-java junit5
set -euo pipefail
plugin=$(basename -a /usr/share/maven-repo/org/apache/maven/plugins/maven-compiler-plugin/* | sort -V | tail -n 1)
mkdir -p src/main/java
echo 'class Hello { public static void main(String[] a) { System.out.println("built"); } }' >src/main/java/Hello.java
cat >pom.xml <<'XML'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId><artifactId>hello</artifactId><version>1</version>
  <properties><maven.compiler.release>11</maven.compiler.release></properties>
</project>
XML
mvn --offline --batch-mode -Dmaven.repo.local=/usr/share/maven-repo \
  "org.apache.maven.plugins:maven-compiler-plugin:$plugin:compile" >&2
java -cp target/classes Hello
