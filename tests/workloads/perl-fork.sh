# Fork, pipe and use core modules from Perl.
# needs: perl
set -eu
test "$(perl -MFile::Temp=tempfile -MPOSIX -e 'tempfile(); open(my $p, "-|") // die or do { print 42; exit }; print <$p>')" = 42
