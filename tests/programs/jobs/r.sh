# Fit a model and draw it with R.
# needs: r-base-core fonts-dejavu-core
set -euo pipefail
cat >fit.R <<'R'
model <- lm(mpg ~ wt, mtcars)
print(round(coef(model), 4))
print(getOption("papersize"))
print(.libPaths())
print(format(as.POSIXct("2021-07-01 12:00", tz = "UTC"), tz = "Asia/Tokyo"))
png("fit.png", 300, 200)
plot(mpg ~ wt, mtcars)
invisible(dev.off())
R
Rscript fit.R
sha256sum fit.png
