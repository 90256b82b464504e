#!/bin/sh
# bin/onmt of the tarball. Starts the program with the system's C library if that is new enough,
# and otherwise with the one that the tarball carries.
launcher=$(command -p readlink -f "$0")
top=${launcher%/bin/*}
glibc=$top/lib/onmt/glibc
# The program's name chooses its command.
program=$top/libexec/onmt/${0##*/}
[ -e "$program" ] || program=$top/libexec/onmt/onmt

# Gloo links libibverbs, and NCCL gets whichever copy is loaded. Only the system's own is sure to
# find the system's InfiniBand drivers; without them NCCL quietly falls back to TCP.
for folder in /usr/lib64 /usr/lib/x86_64-linux-gnu; do
  if [ -d /dev/infiniband ] && [ -e "$folder/libibverbs.so.1" ]; then
    for name in libibverbs.so.1 libnl-3.so.200 libnl-route-3.so.200; do
      if [ -e "$folder/$name" ]; then export LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}$folder/$name"; fi
    done
    break
  fi
done

if "$program" -version >/dev/null 2>&1; then exec "$program" "$@"; fi
exec "$glibc"/ld-linux* --library-path "$glibc${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$program" "$@"
