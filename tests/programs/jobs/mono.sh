# Compile a C# program that reads the machine's configuration, and run it on Mono.
# needs: mono-mcs
set -euo pipefail
cat >Report.cs <<'CS'
using System;
using System.Globalization;
using System.IO;
using System.Security.Cryptography;

class Report {
  static void Main() {
    File.WriteAllText("total", 1234.5.ToString("N2", new CultureInfo("de-DE")));
    Console.WriteLine(File.ReadAllText("total"));
    Console.WriteLine(BitConverter.ToString(SHA256.Create().ComputeHash(File.ReadAllBytes("total"))));
    Console.WriteLine(new Uri("file:///a/../b").AbsolutePath);
  }
}
CS
mcs Report.cs
mono Report.exe
