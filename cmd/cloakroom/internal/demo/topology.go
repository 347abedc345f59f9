package demo

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

const journalBytes = 4 << 20

var stocktake = client.Schedule{
	Name: "stocktake", Cron: "@every 15s", To: client.ToExchange("shop", "stocktake.due"),
	Body: map[string]string{"shelves": "all"}, Options: []client.SendOption{client.WithType("StocktakeDue")},
}

func topology() []client.Declaration {
	type arguments = map[string]any
	return []client.Declaration{
		// What no binding of shop matches goes down a chain of two alternates.
		client.Exchange{Name: "shop", Kind: client.Topic, Alternate: "shop.legacy"},
		client.Exchange{Name: "shop.legacy", Kind: client.Topic, Alternate: "catch-all"},
		client.Exchange{Name: "catch-all", Kind: client.Fanout},

		client.Queue{Name: "orders", Journal: true, Arguments: arguments{
			"x-retry-delays": "1s,3s", "x-delivery-limit": 2, "x-journal-max-bytes": journalBytes,
		}},
		client.Queue{Name: "invoices", Journal: true, Arguments: arguments{"x-journal-max-bytes": journalBytes}},
		client.Queue{Name: "scans", Arguments: arguments{"x-max-length": 12}},
		client.Queue{Name: "reminders", Arguments: arguments{"x-max-length": 500}},
		client.Queue{Name: "refunds", Arguments: arguments{"x-max-length": 500}},
		client.Queue{Name: "tracking", GroupBy: "header:parcel", MaxLength: 500, RetryDelays: []time.Duration{8 * time.Second}},
		client.Queue{Name: "stocktakes", MaxLength: 20},
		client.Queue{Name: "lost-property", Arguments: arguments{"x-max-length": 500}},

		client.Binding{Exchange: "shop", Key: "order.*", Queue: "orders"},
		client.Binding{Exchange: "shop", Key: "invoice.#", Queue: "invoices"},
		client.Binding{Exchange: "shop", Key: "scan.#", Queue: "scans"},
		client.Binding{Exchange: "shop", Key: "reminder.#", Queue: "reminders"},
		client.Binding{Exchange: "shop", Key: "parcel.#", Queue: "tracking"},
		client.Binding{Exchange: "shop", Key: "stocktake.due", Queue: "stocktakes"},
		client.Binding{Exchange: "shop.legacy", Key: "refund.#", Queue: "refunds"},
		client.Binding{Exchange: "catch-all", Queue: "lost-property"},

		// The faults: an alternate that nobody declared, and two exchanges that are each other's.
		client.Exchange{Name: "tills", Alternate: "tills.spare"},
		client.Exchange{Name: "depot.north", Alternate: "depot.south"},
		client.Exchange{Name: "depot.south", Alternate: "depot.north"},
		client.Queue{Name: "receipts"},
		client.Queue{Name: "parcels"},
		client.Binding{Exchange: "tills", Key: "receipt", Queue: "receipts"},
		client.Binding{Exchange: "depot.south", Key: "parcel", Queue: "parcels"},
	}
}
