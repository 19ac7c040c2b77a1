# Compile an OCaml program to native code, with a library that findlib locates, and run it.
# needs: ocaml-nox ocaml-findlib gcc libc6-dev
set -euo pipefail
echo 'let () = Str.split (Str.regexp " +") "one  two three" |> List.iter print_endline' >words.ml
ocamlfind ocamlopt -package str -linkpkg words.ml -o words
./words
