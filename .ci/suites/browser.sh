# The console: the types of its scripts, and its main flows in headless Chromium.
prepare() {
  command -v chromium >/dev/null || need_apt chromium
  need_npm typescript@5.9.3
}

check() {
  tsc -p internal/front/console
  go test -tags browser ./integration/browser/
}
