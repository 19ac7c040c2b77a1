# Allocate far more than the memory limit in Java, while keeping little of it alive.
# needs: default-jdk-headless
# flags: --memory 256M --timeout 60s
# quick
set -euo pipefail
cat >Window.java <<'JAVA'
public class Window {
  public static void main(String[] arguments) {
    var window = new java.util.ArrayDeque<int[]>();
    long total = 0;
    for (int n = 0; n < 20_000; n++) {
      window.add(new int[25_000]);
      if (window.size() > 500) total += window.remove().length;
    }
    System.out.println(total);
  }
}
JAVA
java Window.java
