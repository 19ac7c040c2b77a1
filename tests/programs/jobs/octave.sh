# Solve a linear system and take a Fourier transform with Octave.
# needs: octave
set -euo pipefail
octave-cli --no-history --eval '
  printf("%.4f\n", [4 1; 2 3] \ [1; 2], abs(fft([1 2 3 4])));
  disp(version("-blas"));
  disp(path());'
