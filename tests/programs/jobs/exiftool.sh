# Write tags into a photograph with ExifTool, and read them back.
# needs: libimage-exiftool-perl imagemagick
set -euo pipefail
/usr/bin/convert -size 32x24 xc:orange photo.jpg
exiftool -q -Artist='Zoë' -DateTimeOriginal='2020:02:29 12:00:00' -GPSLatitude=48.85 -GPSLatitudeRef=N photo.jpg
exiftool -json -EXIF:all -Composite:all photo.jpg
