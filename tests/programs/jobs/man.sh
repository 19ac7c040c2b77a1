# Install a manual page for one user, then index it, search for it and read it.
# needs: man-db
set -euo pipefail
mkdir -p ~/man/man1
printf '%s\n' '.TH TALLY 1' '.SH NAME' 'tally \- count the crates' '.SH OPTIONS' '.B \-\-all' >~/man/man1/tally.1
manpath
mandb --quiet ~/man
apropos --manpath ~/man crates
man --manpath ~/man tally
