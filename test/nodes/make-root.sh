#!/bin/bash
# Builds the root filesystem of the real nodes, or of an image, from Debian packages.
# The packages are unpacked, never installed: no service starts, and nothing outside ROOT changes.
# usage: make-root.sh ROOT PACKAGE...
set -euo pipefail
root=$(realpath -m "$1")
packages=("${@:2}")

command -v apt-get >/dev/null || { echo "Real nodes are made of Debian 12 packages, and this machine has no apt-get." >&2; exit 1; }
work=$root.partial
rm -rf "$root" "$work"
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists,archives}/partial "$work"/root/usr/{bin,sbin,lib,lib64}
touch "$work/status"
apt=(apt-get -qq -o "Dir::State::lists=$work/lists" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work"
	-o "Dir::Cache::archives=$work/archives" -o APT::Sandbox::User=root -o Acquire::Retries=5 -o Debug::NoLocking=1)
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "${packages[@]}"

cd "$work/root"
ln -s usr/{bin,sbin,lib,lib64} .
for package in ../archives/*.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --exclude=./usr/share/{doc,man,locale}
done
# A node starts only the units in test/nodes/root, none of which touches the machine's kernel settings or devices.
rm -rf {etc,usr/lib}/systemd/system usr/lib/systemd/system-generators etc/init.d
mkdir -p dev proc sys run tmp var/lib var/log root
rm -rf var/run
ln -s ../run var/run
for tool in ip{,6}tables{,-save,-restore}; do ln -s xtables-legacy-multi "usr/sbin/$tool"; done
for tool in awk find hostname; do ln -s busybox "usr/bin/$tool"; done
mv "$work/root" "$root"
touch "$root"
