# The cluster's fault test, for longer than `go test` runs it and with other faults. Then a broker
# that confirms too early, which the test's checker must catch, and a rolling upgrade to a planted level.
check() {
  go test -tags planted -run 'Planted|CheckerCatches|RollingUpgrade|TestDrain' ./integration/clusters/
  go test ./integration/clusters/ -run TestFaults -for 30s -seed 2
}
