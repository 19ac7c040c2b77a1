# Use Perl's core modules for Unicode, JSON and the system's network databases.
# needs: perl netbase
set -euo pipefail
perl -CS - <<'PERL'
use utf8;
use v5.30;
use JSON::PP;
use Unicode::Collate;
say JSON::PP->new->encode([Unicode::Collate->new->sort(qw(zebra Äpfel apple))]);
say scalar getservbyname("https", "tcp"), " ", scalar getprotobyname("udp");
say for @INC;
PERL
