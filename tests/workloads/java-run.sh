# Compile and run a Java program that uses temporary files and the system's trust store.
# needs: default-jdk-headless
set -eu
cat >Main.java <<'JAVA'
public class Main {
  public static void main(String[] arguments) throws Exception {
    java.nio.file.Files.createTempFile("main", null);
    javax.net.ssl.SSLContext.getDefault();
    System.out.println(System.getProperty("user.name"));
  }
}
JAVA
test "$(java Main.java)" = "$(whoami)"
