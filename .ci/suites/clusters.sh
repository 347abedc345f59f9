# The cluster's tests that `go test` has no time for: sessions through faults, drains, a rolling upgrade, and a broker that
# confirms too early, which the checker must catch. Then the fault test, for longer and with other faults.
check() {
  local tagged
  tagged=$(grep -lE '^//go:build .*\bplanted\b' integration/clusters/*_test.go | xargs grep -hoP '^func \KTest\w+' | paste -sd'|')
  go test -tags planted -run "^($tagged)\$" ./integration/clusters/
  go test ./integration/clusters/ -run TestFaults -for 30s -seed 2
}
