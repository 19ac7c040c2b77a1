# Ask Java for its security providers, trusted authorities, time zones and text encoding.
# needs: default-jdk-headless
set -euo pipefail
cat >Settings.java <<'JAVA'
import java.security.*;
import java.time.*;
import javax.net.ssl.*;

public class Settings {
  public static void main(String[] arguments) throws Exception {
    System.out.println(java.util.Arrays.toString(Security.getProviders()));
    var factory = TrustManagerFactory.getInstance("PKIX");
    factory.init((KeyStore) null);
    System.out.println(((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers().length);
    System.out.println(Instant.EPOCH.atZone(ZoneId.of("Asia/Seoul")) + " " + ZoneId.systemDefault());
    System.out.println(java.nio.charset.Charset.defaultCharset());
  }
}
JAVA
java Settings.java
