# Completion for bash, and for zsh after `bashcompinit`. It reads the words from `hutch --help`.
_hutch() {
  local word=${COMP_WORDS[COMP_CWORD]} verb=("${COMP_WORDS[@]:1:COMP_CWORD-1}") choices
  case ${verb[0]:-} in
    session | image | files | policy) verb=("${verb[@]:0:2}") ;;
    *) verb=("${verb[@]:0:1}") ;;
  esac
  if [[ $word == -* ]]; then
    choices=$(hutch "${verb[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+')
  elif ((${#verb[@]} == COMP_CWORD - 1)); then
    choices=$(hutch "${verb[@]}" --help 2>/dev/null | sed -nE 's/^  ([a-z]+)  .*/\1/p')
  fi
  mapfile -t COMPREPLY < <(compgen -W "${choices:-}" -- "$word")
}
complete -o default -F _hutch hutch
