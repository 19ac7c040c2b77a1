# Compile and link 100 small C files with make.
set -eu
for number in $(seq 100); do
  printf '#include <%s.h>\n' stdio stdlib string unistd >"part$number.c"
  echo "int part$number(const char *text) { return printf(\"%zu\", strlen(text) * $number); }" >>"part$number.c"
done
echo 'int main(void) { return 0; }' >main.c
# timed
seq -f "part%g.o" 100 | xargs make -s -j2 -f /dev/null CFLAGS=-O2 main.o
cc ./*.o
