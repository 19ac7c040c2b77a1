# Use setgid directories, as a shared git repository does, and unpack a set-uid file.
# needs: git tar
set -eu
git init -q --shared repository
test -g repository/.git/objects
echo x >file
tar --mode=u+s -cf set-uid.tar file
mkdir out
tar -xpf set-uid.tar -C out
cmp file out/file
