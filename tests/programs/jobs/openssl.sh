# Issue a certificate with OpenSSL's default configuration, and count the trusted authorities.
# needs: openssl ca-certificates
set -euo pipefail
openssl req -x509 -newkey ed25519 -nodes -subj /CN=shop.invalid -keyout key.pem -out shop.pem
openssl x509 -in shop.pem -noout -subject -ext basicConstraints
openssl verify -CAfile shop.pem shop.pem
openssl list -providers
find -L /usr/lib/ssl/certs/ -name '*.0' -type f | wc -l
