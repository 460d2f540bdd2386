#!/usr/bin/env bash
# Installs whycpu in every documented way, outside the checkout, and runs each result. Needs root for chroot.
# Usage: scripts/check-installation.sh [cargo] [packages]    both when neither is named
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
  echo "$1" >&2
  exit 1
}

# Runs the whycpu that the arguments start, on itself.
expect_working() {
  "$@" stat -e page-faults -o - --format json -- "${@: -1}" --version | grep -c '"count": [1-9]' >/dev/null ||
    fail "$* counted nothing"
}

# These builds show that nothing is missing, so they need no optimisation.
install_with_cargo() {
  local name=$1
  shift
  CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 \
    cargo install -q --locked --debug --target-dir "$work/target" --root "$work/$name" "$@" whycpu
  expect_working "$work/$name/bin/whycpu"
  ! ldd "$work/$name/bin/whycpu" | grep -vE 'linux-vdso|ld-linux|lib(c|m|gcc_s)\.so' ||
    fail "whycpu needs a library beyond libc"
}

# A folder with the dependencies and our packaged crates stands in for the registry.
check_cargo() {
  local crate folder
  cd "$source"
  mkdir "$work/.cargo"
  cargo vendor --locked "$work/registry" >"$work/.cargo/config.toml" 2>/dev/null
  cargo package -q --locked --workspace --exclude whycpu-bench --no-verify --allow-dirty --target-dir "$work/target"
  cd "$work"
  export CARGO_HOME=$work/.cargo
  install_with_cargo from-git --git "file://$source"
  for crate in "$work"/target/package/*.crate; do
    tar -xf "$crate" -C registry
    folder=registry/$(basename "$crate" .crate)
    [[ -f $folder/LICENSE-MIT && -f $folder/LICENSE-APACHE ]] || fail "$folder lacks the licence files"
    printf '{"files": {}, "package": "%s"}' "$(sha256sum "$crate" | cut -d ' ' -f 1)" >"$folder/.cargo-checksum.json"
  done
  install_with_cargo from-crates
}

check_packages() {
  local dist page
  dist=$(dirname "$("$source/scripts/package.sh" | tail -n 1)")
  # An empty container has /proc and nothing else.
  mkdir -p "$work/empty/proc"
  cp "$dist/whycpu" "$work/empty"
  expect_working unshare --root "$work/empty" --mount-proc /whycpu

  lintian --fail-on error "$dist"/*.deb
  dpkg-deb -x "$dist"/*.deb "$work/deb"
  cd "$work/deb/usr"
  expect_working "$PWD/bin/whycpu"
  for page in share/man/man1/*; do
    [ -z "$(man --warnings -l "$page" 2>&1 >/dev/null)" ] || fail "$page has faults"
  done
  man -l share/man/man1/whycpu-stat.1.gz | grep -c -e --per-cpu >/dev/null || fail "the man page lacks a flag"
  zsh -n share/zsh/vendor-completions/_whycpu
  # shellcheck disable=SC2016
  local offers=(
    "$(bash -c '. share/bash-completion/completions/whycpu; COMP_WORDS=(whycpu stat --per-c) COMP_CWORD=2
      _whycpu whycpu --per-c stat; echo "${COMPREPLY[@]}"')"
    "$(fish --no-config -c 'source share/fish/vendor_completions.d/whycpu.fish; complete -C "whycpu stat --per-c"' | cut -f 1)"
  )
  [ "${offers[*]}" = '--per-cpu --per-cpu' ] || fail "the completions offer: ${offers[*]}"
}

[ $# -gt 0 ] || set -- cargo packages
for check in "$@"; do
  ("check_$check")
  echo "installation by $check works"
done
