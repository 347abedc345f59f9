package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/client/outbox"
)

type OrderPlaced struct{ Item string }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// shop stands for what a service opens at its start.
func shop(ctx context.Context) (*sql.DB, *outbox.Outbox[*sql.Tx], *client.Client, func()) {
	b, err := broker.Open(broker.Config{Listen: "127.0.0.1:0", InMemory: true})
	must(err)
	c, err := client.Dial(ctx, b.URL())
	must(err)
	must(c.Declare(ctx, client.Queue{Name: "orders"}))
	dir, err := os.MkdirTemp("", "shop")
	must(err)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_txlock=immediate")
	must(err)
	_, err = db.ExecContext(ctx, "CREATE TABLE orders (item text); CREATE TABLE invoices (item text)")
	must(err)

	box, err := outbox.New(outbox.SQLite(db), outbox.Options{})
	must(err)
	must(box.Migrate(ctx))
	return db, box, c, func() {
		must(c.Close())
		must(b.Close())
		must(db.Close())
		must(os.RemoveAll(dir))
	}
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	db, box, c, closeShop := shop(ctx)
	defer closeShop()
	relayed := make(chan error)
	go func() { relayed <- box.Relay(ctx, c) }()

	// The row and the message commit together, or neither does.
	tx, err := db.BeginTx(ctx, nil)
	must(err)
	_, err = tx.ExecContext(ctx, "INSERT INTO orders VALUES ('coat')")
	must(err)
	must(box.Add(ctx, tx, client.ToQueue("orders"), OrderPlaced{"coat"}))
	must(tx.Commit())

	must(c.Consume(ctx, client.Consumer{Queue: "orders"}, client.Handle(func(_ context.Context, _ *client.Message, order OrderPlaced) error {
		fmt.Println("placed:", order.Item)
		stop()
		return nil
	})))
	must(<-relayed)
	// Output: placed: coat
}

func ExampleHandle() {
	ctx, stop := context.WithCancel(context.Background())
	db, box, c, closeShop := shop(ctx)
	defer closeShop()
	for _, item := range []string{"coat", "coat", "hat"} {
		must(c.Send(ctx, client.ToQueue("orders"), OrderPlaced{item}, client.WithID("order of a "+item)))
	}

	bill := func(ctx context.Context, tx *sql.Tx, _ *client.Message, order OrderPlaced) error {
		if order.Item == "hat" {
			defer stop()
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO invoices VALUES (?)", order.Item)
		return err
	}
	must(c.Consume(ctx, client.Consumer{Queue: "orders"}, outbox.Handle(box, "billing", bill)))

	var billed string
	must(db.QueryRow("SELECT group_concat(item) FROM invoices").Scan(&billed))
	fmt.Println(billed)
	// Output: coat,hat
}
