#!/bin/sh
# Lays out all that the image holds: the binary, the libraries that it links, and root certificates.
set -eu
binary=$1 root=$2

install -D "$binary" "$root/usr/bin/weir"
for library in $(ldd "$binary" | grep -o '/[^ ]*'); do
    install -D "$library" "$root$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
echo 'weir:x:65532:65532::/data:' > "$root/etc/passwd"
echo 'hosts: files dns' > "$root/etc/nsswitch.conf"
mkdir -p "$root-data"
