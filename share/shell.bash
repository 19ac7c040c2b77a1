# Runs before each line of a named shell, and uses only built-ins. src/session/named_shell.cpp gives
# it these variables, and stores what the line has changed:
#
#   __hutch_state     the file that has the shell's records, each a key and the code that restores it
#   __hutch_skip      the keys that this line's own variables and directory override, one to a line
#   __hutch_draft     where to describe the shell before and after the line; empty for a job
#   __hutch_piece_NN  the line
export -n __hutch_state __hutch_skip __hutch_draft
__hutch_line=
for __hutch_key in "${!__hutch_piece_@}"; do __hutch_line+=${!__hutch_key}; done
unset -v __hutch_begin "${!__hutch_piece_@}"

__hutch_enter() {
  builtin cd -- "$1" && return
  __hutch_lost=$1
}

__hutch_lost=
__hutch_records=()
{
  # The draft is made now, because the shell's own umask may close it to its owner.
  [[ -z $__hutch_draft ]] || : >|"$__hutch_draft"
  mapfile -d '' __hutch_records <"${__hutch_state?}"
  [[ ${__hutch_records[0]-} == hutch-shell-1 ]] || __hutch_records=()
  for ((__hutch_at = 1; __hutch_at + 1 < ${#__hutch_records[@]}; __hutch_at += 2)); do
    [[ ${__hutch_skip?} == *$'\n'"${__hutch_records[__hutch_at]}"$'\n'* ]] ||
      builtin eval "${__hutch_records[__hutch_at + 1]}"
  done
} 2>/dev/null
builtin unset -v __hutch_records
[[ -z $__hutch_lost ]] ||
  builtin printf "hutch: the shell's directory %s is gone, so this line starts in %s\n" "$__hutch_lost" "$PWD" >&2

# A null ends each part. named_shell.cpp knows them by their order.
__hutch_describe() {
  # If a function has ended the shell, its local variables are still in view. Then none is described.
  for __hutch_key in "${FUNCNAME[@]}"; do
    [[ $__hutch_key == __hutch_* || $__hutch_key == source ]] || break
    __hutch_key=
  done
  [[ -n $__hutch_key ]] || builtin declare -p
  builtin printf '\0'
  builtin declare -f
  builtin printf '\0'
  builtin alias -p
  builtin printf '\0'
  builtin shopt -p
  builtin printf '\0'
  builtin umask -p
  builtin printf '\0__hutch_enter %q\0' "${__hutch_lost:-$PWD}"
  for ((__hutch_at = ${#DIRSTACK[@]} - 1; __hutch_at > 0; __hutch_at--)); do
    builtin printf 'builtin pushd -n -- %q >/dev/null\n' "${DIRSTACK[__hutch_at]}"
  done
  builtin printf '\0'
}

# Gives the status that it is given. The line's own options and traps must not act on this code.
__hutch_end() {
  builtin set +eux
  builtin trap - ERR DEBUG RETURN
  builtin trap '' XFSZ
  __hutch_lost=
  [[ -z $__hutch_draft ]] || __hutch_describe >>"$__hutch_draft"
  __hutch_draft=
  return "$1"
}

builtin shopt -s expand_aliases
if [[ -n $__hutch_draft ]]; then
  { __hutch_describe >|"$__hutch_draft"; } 2>/dev/null
  \builtin trap '{ __hutch_end 0; } 2>/dev/null' EXIT
fi
