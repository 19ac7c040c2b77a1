"""Writes an image to standard output in a form that model providers accept.

It runs inside the sandbox, because the file cannot be trusted. Its arguments are the file, the most
pixels a side, and the most bytes.
"""

import io
import sys

try:
    from PIL import Image, ImageOps
except ImportError:
    sys.exit("the sandbox's Python does not have Pillow")

path, side, most_bytes = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
try:
    picture: Image.Image = Image.open(path)
    kind = "jpeg" if picture.format == "JPEG" else "png"
    picture = (ImageOps.exif_transpose(picture) or picture).convert(
        "RGB" if kind == "jpeg" else "RGBA"
    )
except Exception as error:
    sys.exit(str(error) or type(error).__name__)

side = min(side, max(picture.size))
while True:
    picture.thumbnail((side, side))
    picture.save(saved := io.BytesIO(), kind)
    if saved.tell() <= most_bytes:
        break
    side = side * 2 // 3
sys.stdout.buffer.write(saved.getvalue())
