# Branch, merge, clone and archive with Git. Fixed names and dates give fixed commit IDs.
# needs: git
set -euo pipefail
export GIT_{AUTHOR,COMMITTER}_{NAME=Clerk,EMAIL=clerk@example.invalid,DATE=2020-01-01T00:00Z}
git init --quiet --initial-branch main ledger
cd ledger
seq 9 >lines
git add lines
git commit --quiet -m Start
git switch --quiet -c side
sed -i s/1/one/ lines
git commit --quiet -am One
git switch --quiet main
sed -i s/9/nine/ lines
git commit --quiet -am Nine
git merge --no-edit side
git clone --quiet . ../copy
git -C ../copy log --graph --format='%H %s'
git archive HEAD | sha256sum
