# The image's file system in a chroot, against SeaweedFS, and the systemd unit.
prepare() {
  need_apt ca-certificates systemd util-linux
  need_conda seaweedfs=4.18
}

check() {
  # verify wants the unit's program to exist, and only warns of a key that it does not know.
  local dir complaints
  dir=$(mktemp -d)
  sed 's#/usr/local/bin/cloakroom#/bin/true#' deploy/cloakroom.service >"$dir/cloakroom.service"
  complaints=$(systemd-analyze verify "$dir/cloakroom.service" 2>&1 | grep -F cloakroom || true)
  rm -r "$dir"
  [[ -z $complaints ]] || { echo "$complaints" && return 1; }

  # The mounts end with their namespace, even if the test is killed.
  run=(unshare --mount)
  ((EUID == 0)) || run=(sudo --preserve-env env "PATH=$PATH" "GOCACHE=$(go env GOCACHE)" "GOMODCACHE=$(go env GOMODCACHE)" "${run[@]}")
  go test -tags stores,image -count=1 -exec "${run[*]}" -run TestTheImage ./integration/
}
