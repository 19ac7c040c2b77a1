# Run a command in a detached tmux window, and read its screen.
# needs: tmux
set -euo pipefail
terminal() { SHELL=/bin/sh tmux -S tmux.sock "$@"; }
terminal new-session -d -x 40 -y 6 'tput cols; printenv TERM; echo é; echo finished; sleep 60'
trap 'terminal kill-server' EXIT
for _ in {1..100}; do
  [[ $(terminal capture-pane -p) == *finished* ]] && break
  sleep 0.1
done
terminal capture-pane -p | grep -B3 finished
