# Draw a chart with Matplotlib, and list the fonts that it can choose from.
# needs: python3-matplotlib
set -euo pipefail
/usr/bin/python3 - <<'PY'
import hashlib
import matplotlib.pyplot as plt
from matplotlib import font_manager

figure, axes = plt.subplots(figsize=(3, 2))
axes.bar(["Jan", "Feb"], [20, 35])
axes.set_title(r"Sales $\alpha^2$")
figure.canvas.draw()
print(plt.get_backend(), hashlib.sha256(figure.canvas.buffer_rgba()).hexdigest())
print(sorted({font.name for font in font_manager.fontManager.ttflist}))
PY
