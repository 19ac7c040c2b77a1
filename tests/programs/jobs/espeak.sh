# Speak a sentence into a file with eSpeak NG, and transcribe another.
# needs: espeak-ng
set -euo pipefail
espeak-ng -v en-gb -w speech.wav 'The train leaves at nine.'
sha256sum speech.wav
espeak-ng -v de -q --ipa 'Guten Morgen'
