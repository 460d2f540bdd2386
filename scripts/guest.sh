#!/usr/bin/env bash
# An aarch64 Linux guest under QEMU, whose emulated PMU the real kernel driver accepts. See docs/testing.md.
# Usage: scripts/guest.sh install     fetch the kernel, BusyBox and a cross toolchain
#        scripts/guest.sh build       cross-build whycpu
#        scripts/guest.sh run FOLDER  boot, and run FOLDER/script.sh in a copy of FOLDER
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
guest=${WHYCPU_TOOLS:-$source/target/tools}/guest
target=aarch64-unknown-linux-gnu

# Debian's arm64 packages, through a private index, so that the machine gains no foreign architecture.
fetch_system() {
  local work kernel
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial"
  local private=(-o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User=root -o Acquire::Retries=5
    -o Dir::State::Lists="$work/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$work")
  apt-get "${private[@]}" update -qq
  kernel=$(apt-cache "${private[@]}" depends linux-image-cloud-arm64 | awk '/Depends: linux-image/ { print $2; exit }')
  (cd "$work" && apt-get "${private[@]}" download -qq "$kernel" busybox-static)
  for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work/root"; done
  cp "$(find "$work/root" -type f -name busybox -path '*bin/*')" "$guest/busybox"
  cp "$work"/root/boot/vmlinuz-* "$guest/vmlinuz"
  rm -rf "$work"
}

install() {
  mkdir -p "$guest"
  [ -f "$guest/vmlinuz" ] || fetch_system
  # The oldest Rust that the project supports, so that the cross build checks that too.
  [ -x "$guest/rust/bin/cargo" ] ||
    micromamba create -q -y -p "$guest/rust" -c conda-forge --no-deps \
      rust=1.94.0 rust-std-x86_64-unknown-linux-gnu=1.94.0 rust-std-$target=1.94.0
}

build() {
  PATH=$guest/rust/bin:$PATH RUSTFLAGS='-C target-feature=+crt-static -C strip=symbols' \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_LTO=off \
    cargo build --locked --release --manifest-path "$source/Cargo.toml" --bin whycpu \
    --target $target --target-dir "$guest/target"
  cp "$guest/target/$target/release/whycpu" "$guest/whycpu"
}

run() {
  local folder=$1
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work"/root/{bin,dev,etc,proc,sys,tmp}
  cp "$guest/busybox" "$guest/whycpu" "$work/root/bin/"
  cp "$source/scripts/guest-init.sh" "$work/root/init"
  cp -r "$folder" "$work/root/work"
  (cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initramfs"
  # With -icount the guest's clock follows its instructions, so a busy host changes nothing in it.
  timeout "${WHYCPU_GUEST_SECONDS:-900}" qemu-system-aarch64 -accel tcg -M virt -cpu cortex-a57 -smp 2 -m 512 \
    -icount shift=0,sleep=off -nic none -display none -monitor none -no-reboot -serial "file:$work/console" \
    -kernel "$guest/vmlinuz" -initrd "$work/initramfs" -append 'console=ttyAMA0 loglevel=1 panic=-1' || true
  tr -d '\r' <"$work/console" | sed -n '/^BEGIN RESULTS/,/^END RESULTS/{//!p}' | base64 -d >"$work/results" || true
  if ! tar -xmzf "$work/results" --no-overwrite-dir --no-same-owner -C "$folder" || [ ! -f "$folder/status" ]; then
    cat "$work/console" >&2
    echo "the guest did not finish" >&2
    exit 125
  fi
  cat "$folder/stdout"
  cat "$folder/stderr" >&2
  exit "$(cat "$folder/status")"
}

case ${1:-} in
  install | build) "$1" ;;
  run) run "${2:?name a folder that holds script.sh}" ;;
  *) sed -n 's/^# //; 3,5p' "$0" >&2; exit 2 ;;
esac
