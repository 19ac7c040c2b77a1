# Make a key with GnuPG, which starts its agent, then sign, encrypt and decrypt a message.
# needs: gpg gpg-agent
set -euo pipefail
trap 'gpgconf --kill all' EXIT
gpg --batch --quiet --passphrase '' --quick-generate-key 'Clerk <clerk@example.invalid>' future-default
echo 'Meet at noon.' | gpg --batch --sign --encrypt --recipient Clerk >message.gpg
gpg --batch --status-file status --decrypt message.gpg
grep -oE 'GOODSIG|DECRYPTION_OKAY' status
