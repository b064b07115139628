#!/bin/sh
# guest-files.sh ARCH FOLDER  fetches what a test guest of a Debian architecture needs:
#   FOLDER/kernel    Debian's stock kernel
#   FOLDER/initrd/   busybox, and the modules that reach the host's files
#   FOLDER/sysroot/  arm64 only: the libraries to build against and to run with
# Packages are unpacked, never installed, through an apt state of their own.
set -eu
arch=$1
folder=$2
lists=$(dirname "$0")/packages

# In the order in which they load. Those that a kernel has built in are absent.
modules='virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache
    9pnet 9pnet_virtio 9p'
# The disassembler and the debuginfod client are loaded on demand, and are large.
libraries=$(grep -e '-dev$' "$lists/build.txt" | grep -v -e capstone -e debuginfod)

recipe=$({ cat "$0"; echo "$libraries"; } | cksum)
mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

work=$(mktemp -d "$folder.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM HUP
result=$work/result
mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$result/initrd/modules"
: >"$work/status"

private() {
    tool=$1
    shift
    "$tool" -qq -o APT::Architecture="$arch" -o APT::Architectures="$arch" \
        -o APT::Sandbox::User="$(id -un)" -o Acquire::Languages=none -o Acquire::Retries=3 \
        -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status" \
        -o Dir::State::extended_states="$work/marks" -o Dir::Cache="$work/cache" \
        -o Dir::Cache::pkgcache=pkgcache.bin -o Debug::NoLocking=1 "$@"
}

# unpack PACKAGE_FILE FOLDER [PATTERN...]
unpack() {
    package_file=$1
    into=$2
    shift 2
    mkdir -p "$into"
    dpkg-deb --fsys-tarfile "$package_file" |
        tar -x -C "$into" --keep-directory-symlink --exclude='./usr/share/[dml]*' --wildcards "$@"
}

fetch_kernel() {
    image=$(private apt-cache depends "linux-image-$arch" | sed -n 's/.*Depends: //p' | head -n 1)
    if [ -z "$image" ]; then
        echo "apt knows no linux-image-$arch. The guests need Debian's package sources." >&2
        exit 1
    fi
    (cd "$work" && private apt-get download "$image" busybox-static)
    unpack "$work/$image"_*.deb "$work/image" './boot/vmlinuz-*' '*/drivers/virtio/*' '*/9p/*' \
        '*/fs/*fs*/*'
    mv "$work"/image/boot/vmlinuz-* "$result/kernel"
    order=10
    for module in $modules; do
        order=$((order + 1))
        find "$work/image" -name "$module.ko*" -exec cp {} "$result/initrd/modules/$order.ko" \;
    done
    unpack "$work"/busybox-static_*.deb "$work/busybox"
    find "$work/busybox" -path '*/bin/busybox' -exec cp {} "$result/initrd/busybox" \;
}

fetch_sysroot() {
    root=$result/sysroot
    mkdir -p "$root/usr/lib" "$root/usr/bin" "$root/usr/sbin"
    ln -s usr/lib usr/bin usr/sbin "$root"
    # shellcheck disable=SC2086 # a list of words
    private apt-get install -y --download-only --no-install-recommends $libraries libc-bin \
        ncurses-base tmux
    for package in "$work"/cache/archives/*.deb; do
        unpack "$package" "$root"
    done
    # An absolute link would lead the cross linker to the host's files.
    find "$root" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$root$(readlink "$link")" "$link"
    done
}

echo "Fetching the $arch guest into $folder"
# A third-party source may lack this architecture. What matters fails below.
private apt-get update || true
fetch_kernel
[ "$arch" != arm64 ] || fetch_sysroot
echo "$recipe" >"$result/recipe"
rm -rf "$folder"
mv "$result" "$folder"
