package definitions

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// To write a user into a stopped node's state would part it from the other replicas, and the log's
// tail could undo it. So the request waits in a file of its own, and the node has it committed at its next start.

const restorationPrefix, restorationSuffix = "restore-admin-", ".json"

func restorationPath(dir, id string) string {
	return filepath.Join(dir, restorationPrefix+id+restorationSuffix)
}

// NewRestoration checks the name, and hashes the password.
func NewRestoration(name, password string) (state.Restoration, error) {
	if password == "" {
		return state.Restoration{}, errors.New("the password is empty")
	}
	user, err := (&User{Name: name, UserSettings: view.UserSettings{Password: &password}}).Check()
	// The time puts the files in order, so that the last request for a user wins.
	id := time.Now().UTC().Format("20060102T150405.000000000") + "-" + rand.Text()
	return state.Restoration{ID: id, User: user.Name, PasswordHash: user.PasswordHash, Algorithm: user.Algorithm}, err
}

// LeaveRestoration stores the request in a data directory, whole or not at all.
func LeaveRestoration(dir string, r state.Restoration) error {
	partial, err := os.CreateTemp(dir, restorationPrefix+"*.partial")
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(partial).Encode(r), giveToOwner(partial, dir), partial.Sync(), partial.Close())
	if err == nil {
		err = durable.Rename(partial.Name(), restorationPath(dir, r.ID))
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return durable.SyncDir(dir)
}

// Restorations returns the requests that wait in a data directory, oldest first.
func Restorations(dir string) ([]state.Restoration, error) {
	entries, _ := os.ReadDir(dir) // whoever opens the directory makes it, or says what is wrong with it
	var requests []state.Restoration
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), restorationPrefix) || !strings.HasSuffix(entry.Name(), restorationSuffix) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		r, err := readRestoration(path)
		if err != nil {
			return nil, fmt.Errorf("%s cannot be used: %w. Delete it, and run `cloakroom restore-admin` again", path, err)
		}
		requests = append(requests, r)
	}
	return requests, nil
}

func readRestoration(path string) (r state.Restoration, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, err
	}
	if restorationPath(filepath.Dir(path), r.ID) != path || !auth.Fits(r.Algorithm, r.PasswordHash) {
		return r, errors.New("its id or its password hash is wrong")
	}
	return r, checkName("user", r.User)
}

// ForgetRestoration deletes a request that has been committed. If a crash brings it back, it does not act again.
func ForgetRestoration(dir string, r state.Restoration) error {
	if err := os.Remove(restorationPath(dir, r.ID)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
