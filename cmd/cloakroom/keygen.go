package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/internal/cli"
	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

const maxKeyFile = 1 << 20

type keygenCommand struct {
	File   string `arg:"" placeholder:"FILE" help:"Where to write the key. Only its owner can read it."`
	Rotate bool   `help:"Put a new key before those in FILE. It encrypts from the next start, and they still decrypt."`
}

func (c *keygenCommand) Run(env *cli.Env) error {
	text, err := blobstore.GenerateKey()
	if err != nil {
		return err
	}
	key, err := blobstore.ParseKeys(text)
	if err != nil {
		return err
	}
	if c.Rotate {
		err = prependKey(c.File, text)
	} else if err = writeNewFile(c.File, text); errors.Is(err, fs.ErrExist) {
		err = cli.Exitf(cli.Usage, "%s exists, and blobs may need its keys: name another file, or add a key with --rotate", c.File)
	}
	if err != nil {
		return err
	}
	if env.JSON {
		return env.PrintJSON(map[string]string{"file": c.File, "key_id": key.IDs()[0]})
	}
	env.Done("wrote key %s to %s. Keep a copy in a safe place: without it the bodies cannot be read", key.IDs()[0], c.File)
	return nil
}

func readKeyFile(path string) (text []byte, keys *blobstore.Keys, err error) {
	if text, err = cli.ReadTextFile(path, maxKeyFile); err != nil {
		return nil, nil, err
	}
	if keys, err = blobstore.ParseKeys(text); err != nil {
		return nil, nil, cli.Exitf(cli.Usage, "%s: %w", path, err)
	}
	return text, keys, nil
}

// prependKey replaces the file by a rename, so that a crash cannot cost the older keys.
func prependKey(path string, key []byte) error {
	older, _, err := readKeyFile(path)
	if err != nil {
		return err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	// Its being new also keeps two rotations from losing one key.
	next := path + ".new"
	if err := writeNewFile(next, append(key, older...)); err != nil {
		return err
	}
	if err := durable.Rename(next, path); err != nil {
		return errors.Join(err, os.Remove(next))
	}
	return durable.SyncDir(filepath.Dir(path))
}

// writeNewFile makes a secret durable, since bodies that are confirmed will depend on it.
func writeNewFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close(), durable.SyncDir(filepath.Dir(path))); err != nil {
		return fmt.Errorf("write the key: %w", errors.Join(err, os.Remove(path)))
	}
	return nil
}
