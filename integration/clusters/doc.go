// Package clusters tests clusters of real processes, on a network that the tests can break.
//
// TestFaults runs a mixed load under seeded faults and checks its history. It is brief by default:
//
//	go test ./integration/clusters -run TestFaults -timeout 0 -v -for 20m -seed 7
//
// With the tag "planted", another test builds a broker with a bug, to show that the checker finds it.
// A third builds one with a later format level, and upgrades a cluster to it under the same load.
package clusters
