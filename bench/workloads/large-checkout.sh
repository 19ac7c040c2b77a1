# Check out 10,000 files of Python's library from a packed repository.
set -eu
git init -q -b main repo
cd repo
for copy in $(seq 20); do
  mkdir "$copy"
  (cd /usr/lib/python3.* && find . -name '*.py' -type f | sort | head -n 500 | tar -cT -) | tar -xC "$copy"
done
git add .
git -c user.name=Writer -c user.email=writer@example.invalid -c gc.auto=0 commit -qm all
git gc -q
git clone -q --no-checkout . ../copy
sync -f .
# timed
git -C ../copy checkout -q main
