# Make a tone, then filter it, resample it and measure it with SoX.
# needs: sox
set -euo pipefail
sox -R -n -r 16000 -b 16 tone.wav synth 0.5 sine 300-900
sox -R tone.wav -r 8000 tone.flac lowpass 600 norm -3
sox tone.flac -n stat 2>&1
sox tone.flac -t raw - | sha256sum
