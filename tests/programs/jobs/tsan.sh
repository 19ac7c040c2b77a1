# Find a data race with ThreadSanitizer.
# needs: gcc libc6-dev
set -euo pipefail
cat >race.c <<'C'
#include <pthread.h>
#include <unistd.h>
int counter;
void *count(void *unused) { counter++; return unused; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, count, 0);
  usleep(200000);
  counter++;
  return pthread_join(thread, 0);
}
C
gcc -g -fsanitize=thread race.c -o race
# ThreadSanitizer needs a fixed memory layout on kernels that randomise many address bits.
setarch -R ./race 2>report || echo "exit $?"
grep -o 'SUMMARY: ThreadSanitizer: data race' report
