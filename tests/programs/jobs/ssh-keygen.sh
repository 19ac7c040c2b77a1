# Make a key with ssh-keygen, then sign a file and verify the signature.
# needs: openssh-client
set -euo pipefail
ssh-keygen -q -t ed25519 -N '' -C clerk -f key
echo 'Release 3' >notes
ssh-keygen -q -Y sign -f key -n file notes
echo "clerk $(cat key.pub)" >signers
ssh-keygen -Y verify -f signers -I clerk -n file -s notes.sig <notes | sed 's/SHA256:.*//'
