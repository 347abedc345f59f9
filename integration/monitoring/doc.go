// Package monitoring has a real Prometheus, from PATH, scrape a cluster and run what deploy/ ships:
//
//	go test -tags prometheus ./integration/monitoring
package monitoring
