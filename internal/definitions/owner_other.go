//go:build !unix

package definitions

import "os"

// giveToOwner has nothing to do where a file inherits its directory's permissions.
func giveToOwner(*os.File, string) error { return nil }
