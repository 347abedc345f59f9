package demo

import "fmt"

// Tour returns what to tell a newcomer about a shop whose broker is at host:port.
func Tour(address string) string {
	return fmt.Sprintf(`A small shop is running on a throwaway broker, which keeps nothing on disk.

  Console  http://%[1]s/    log in as guest, password guest
  AMQP     amqp://guest:guest@%[1]s/

Things to see:

  The claim check. These bodies are 2 MiB each, and only their claims are in the queue:
    http://%[1]s/#/queue?name=scans
  A spy. It follows the large orders that the back office has consumed:
    http://%[1]s/#/spy?name=orders&tags=%[2]d
  An alternate chain. No binding matches this key, and the message is still not lost:
    http://%[1]s/#/map?from=shop&key=voucher.redeemed
  Failures. Orders with an expired card are retried twice, and parked after a few seconds:
    http://%[1]s/#/queue?name=orders.error
  Order by key. A parcel whose first step waits for a retry is held back, and the others go on:
    http://%[1]s/#/queue?name=tracking&tab=groups
  A schedule. The broker itself asks for a stocktake every 15 seconds:
    http://%[1]s/#/schedules

The faults that the overview lists are there on purpose. Press Ctrl-C to stop.
`, address, LargeOrder)
}
