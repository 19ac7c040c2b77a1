# Draw, resize and convert an image with ImageMagick, and list the settings that it loads.
# needs: imagemagick fonts-dejavu-core
set -euo pipefail
/usr/bin/convert -size 160x60 gradient:navy-LightGoldenrod -font DejaVu-Sans-Bold -pointsize 20 \
  -annotate +10+35 Banner banner.png
/usr/bin/convert banner.png -resize 50% -ordered-dither o4x4 small.jpg
/usr/bin/identify -format '%m %wx%h %#\n' banner.png small.jpg
/usr/bin/convert -list policy
/usr/bin/convert -list font | grep 'Font:' | sort | sha256sum
