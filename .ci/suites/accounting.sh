# The accounting test: with bugs planted, which it must catch, under the race detector, and on further seeds.
check() {
  go test -tags planted -run Planted ./integration/accounting/
  go test -race ./integration/accounting/ -seed 100 -seeds 10
  go test ./integration/accounting/ -seed 1000 -for 20s
}
