# The accounting test: with bugs planted, which it must catch, and on further seeds.
check() {
  go test -tags planted -run Planted ./integration/accounting/
  go test ./integration/accounting/ -seed 1000 -for 20s
}
