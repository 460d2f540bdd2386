#!/usr/bin/env bash
# Builds a static binary and a Debian package in target/dist. Needs Rust, a C compiler, jq and dpkg-deb.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
metadata=$(cargo metadata --locked --format-version 1 --filter-platform "$(rustc --print host-tuple)")
target=$(jq -r .target_directory <<<"$metadata")
version=$(jq -r '.packages[] | select(.name == "whycpu") | .version' <<<"$metadata")
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-The whycpu authors} <${DEBEMAIL:-whycpu@example.invalid}>"
dist=$target/dist
root=$dist/root
rm -rf "$dist"

# The licence files of every library that is linked in.
notices() {
  local name release licence manifest folder file
  cargo tree --locked -p whycpu -e normal,no-proc-macro --prefix none --format '{p}' | cut -d ' ' -f 1,2 |
    grep -v '^whycpu' | sort -u | while read -r name release; do
    jq -r --arg name "$name" --arg version "${release#v}" \
      '.packages[] | select(.name == $name and .version == $version) | .license, .manifest_path' <<<"$metadata" | {
      read -r licence
      read -r manifest
      printf '\n======== %s %s: %s\n' "$name" "$release" "$licence"
      folder=$(dirname "$manifest")
      find "$folder" -maxdepth 2 -type f \( -iname 'LICEN[CS]E*' -o -iname 'NOTICE*' \) | sort | while read -r file; do
        printf '\n---- %s\n\n' "${file#"$folder"/}"
        cat "$file"
      done
    }
  done
}

# Only the last step of the build differs for a static binary, so the libraries are not built again.
cargo rustc --locked --release -p whycpu --bin whycpu -- -C target-feature=+crt-static -C strip=symbols
install -D "$target/release/whycpu" "$dist/whycpu"
notices >"$dist/THIRD-PARTY-NOTICES"

# Set only now, because a change in it makes Cargo compile the C libraries again.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
documents=$root/usr/share/doc/whycpu
install -D -t "$root/usr/bin" "$dist/whycpu"
install -D -m 644 -t "$root/usr/include" include/whycpu.h
install -D -m 644 -t "$documents/examples" packaging/prometheus/*
install -D -m 644 -t "$documents" packaging/debian/copyright docs/*.md "$dist/THIRD-PARTY-NOTICES"
install -D -m 644 packaging/debian/lintian-overrides "$root/usr/share/lintian/overrides/whycpu"
printf 'whycpu (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
  "$version" "$version" "$maintainer" "$(date -u -R -d "@$SOURCE_DATE_EPOCH")" >"$documents/changelog"
"$dist/whycpu" generate man "$root/usr/share/man/man1"
gzip -9n "$root"/usr/share/man/man1/* "$documents"/{changelog,THIRD-PARTY-NOTICES}
for completions in bash:bash-completion/completions/whycpu zsh:zsh/vendor-completions/_whycpu \
  fish:fish/vendor_completions.d/whycpu.fish; do
  "$dist/whycpu" generate completions "${completions%%:*}" | install -D -m 644 /dev/stdin "$root/usr/share/${completions#*:}"
done

size=$(du -sk --apparent-size "$root" | cut -f 1)
mkdir "$root/DEBIAN"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
{
  printf '%s: %s\n' Package whycpu Version "$version" Architecture "$architecture" Maintainer "$maintainer" \
    Installed-Size "$size"
  cat packaging/debian/control
} >"$root/DEBIAN/control"
dpkg-deb --root-owner-group -Zxz --build "$root" "$dist/whycpu_${version}_$architecture.deb" >/dev/null
rm -r "$root"
ls "$dist"/*
