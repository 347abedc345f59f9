package blobstore

import "context"

// SpillPrefix begins the name of each file in a spill directory. A crash may leave one on Windows.
const SpillPrefix = "cloakroom-part-"

type spillKey struct{}

// WithSpillDir names the directory in which a writer that is created under ctx keeps what does not fit
// in memory. It goes with the context because brokers in one process may share a store.
func WithSpillDir(ctx context.Context, dir string) context.Context {
	return context.WithValue(ctx, spillKey{}, dir)
}

// SpillDir returns that directory, or "" for the system's temporary one.
func SpillDir(ctx context.Context) string {
	dir, _ := ctx.Value(spillKey{}).(string)
	return dir
}
