# Pack files with Unicode names into an encrypted 7z archive, and unpack them.
# needs: p7zip-full
set -euo pipefail
mkdir papers
seq 5000 >papers/größe.txt
7z a -popen -mhe papers.7z papers >&2
7z x -popen -ounpacked papers.7z >&2
sha256sum unpacked/papers/*
