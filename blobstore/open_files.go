package blobstore

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxOpenFiles = 128
	// openFileLife is short because an open file keeps its space, and hides that another process deleted it.
	openFileLife = time.Second
)

// openFiles lets the many readers of one pack share a descriptor. mu guards all of it.
type openFiles struct {
	mu      sync.Mutex
	files   map[string]*openFile
	readers map[string]int // by path, from before the file is opened
	forgets uint64         // a file opened across a change of this count may be stale, and is not shared
}

type openFile struct {
	*os.File
	users  atomic.Int32
	expiry *time.Timer
}

func (f *openFile) release() {
	if f.users.Add(-1) == 0 {
		_ = f.Close() // it was only read
	}
}

// countReader changes the number of a file's readers, and returns it.
func (o *openFiles) countReader(path string, delta int) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := o.readers[path] + delta
	if n > 0 {
		o.readers[path] = n
	} else {
		delete(o.readers, path)
	}
	return n
}

func (o *openFiles) acquire(path string) (*openFile, error) {
	o.mu.Lock()
	shared, forgets := o.files[path], o.forgets
	if shared != nil {
		shared.users.Add(1)
	}
	o.mu.Unlock()
	if shared != nil {
		return shared, nil
	}

	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file := &openFile{File: opened}
	file.users.Add(1)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.forgets == forgets && o.files[path] == nil && len(o.files) < maxOpenFiles {
		file.users.Add(1)
		file.expiry = time.AfterFunc(openFileLife, func() { o.forget(path) })
		o.files[path] = file
	}
	return file, nil
}

func (o *openFiles) forget(path string) {
	o.mu.Lock()
	file := o.files[path]
	delete(o.files, path)
	o.forgets++
	o.mu.Unlock()
	if file != nil {
		file.expiry.Stop()
		file.release()
	}
}

func (o *openFiles) forgetAll() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, file := range o.files {
		file.expiry.Stop()
		file.release()
	}
	clear(o.files)
}
