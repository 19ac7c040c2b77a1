# Encode a captioned clip with sound, then probe it and decode it.
# needs: ffmpeg fonts-dejavu-core
set -euo pipefail
ffmpeg -nostdin -v error -f lavfi -i testsrc=d=1:s=160x120:r=5 -f lavfi -i sine=d=1 \
  -vf 'drawtext=text=Take 1:font=serif:fontsize=20' -c:v libx264 -qp 0 -c:a aac clip.mp4
ffprobe -v error -show_entries stream=codec_name,nb_frames -of csv clip.mp4
ffmpeg -nostdin -v error -i clip.mp4 -f md5 -
