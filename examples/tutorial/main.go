// Command tutorial is a service that files scans of any size in the folder "archive".
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/cloakroom-mq/cloakroom/client"
)

// Scan is the message. A large Content goes to the blob store, and the message carries its claim.
type Scan struct {
	Name    string
	Content client.Data
}

var (
	scans  = client.Queue{Name: "scans", Journal: true}
	filing = client.Consumer{Queue: scans.Name, RetryDelays: []time.Duration{10 * time.Second}}
)

// fileIn returns the handler. If it fails, the broker records why and delivers the scan again.
func fileIn(folder string) client.Route {
	return client.Handle(func(ctx context.Context, _ *client.Message, scan Scan) error {
		content, err := scan.Content.Open(ctx)
		if err != nil {
			return err
		}
		defer content.Close()
		file, err := os.Create(filepath.Join(folder, filepath.Base(scan.Name)))
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Sync(), file.Close())
	})
}

func send(ctx context.Context, c *client.Client, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.Send(ctx, client.ToQueue(scans.Name), Scan{filepath.Base(path), client.Stream(file)})
}

// run sends the file that args names, or else serves.
func run(ctx context.Context, args []string) error {
	c, err := client.Dial(ctx, cmp.Or(os.Getenv("CLOAKROOM_URL"), "amqp://127.0.0.1"))
	if err != nil {
		return err
	}
	defer c.Close()
	if err := c.Declare(ctx, scans); err != nil {
		return err
	}
	if len(args) > 0 {
		return send(ctx, c, args[0])
	}
	return c.Consume(ctx, filing, fileIn("archive"))
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
