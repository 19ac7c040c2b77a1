# Fit a line and plot it with gnuplot.
# needs: gnuplot-nox fonts-dejavu-core
set -euo pipefail
printf '%s\n' '1 2.1' '2 3.9' '3 6.2' '4 7.8' >points
gnuplot <<'PLOT'
set fit quiet
set print "-"
fit a * x + b "points" via a, b
print sprintf("%.3f %.3f", a, b)
set terminal pngcairo size 320,200
set output "fit.png"
plot "points" title "Measured", a * x + b
PLOT
sha256sum fit.png
