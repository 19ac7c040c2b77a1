# Run a correct program and a faulty one under AddressSanitizer.
# needs: gcc libc6-dev
# flags: --timeout 30s
# quick
set -euo pipefail
cat >last.c <<'C'
#include <stdio.h>
#include <stdlib.h>
int main(int count, char **arguments) {
  int *numbers = calloc(4, sizeof *numbers);
  printf("%d\n", numbers[atoi(arguments[1])]);
  free(numbers);
}
C
gcc -g -fsanitize=address,undefined last.c -o last
./last 3
./last 4 2>report || echo "exit $?"
grep -o 'SUMMARY: AddressSanitizer: heap-buffer-overflow' report
