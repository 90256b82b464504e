#!/bin/sh
# bin/onmt of the tarball. Starts the program with the system's C library if that is new enough,
# and otherwise with the one that the tarball carries.
launcher=$(command -p readlink -f "$0")
top=${launcher%/bin/*}
glibc=$top/lib/onmt/glibc
# The program's name chooses its command.
program=$top/libexec/onmt/${0##*/}
[ -e "$program" ] || program=$top/libexec/onmt/onmt

if "$program" -version >/dev/null 2>&1; then exec "$program" "$@"; fi
exec "$glibc"/ld-linux* --library-path "$glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$program" "$@"
