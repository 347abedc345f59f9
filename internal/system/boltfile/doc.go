// Package boltfile reads and checks the pages of a bbolt file, in version 2 of its format, by plain reads.
//
// bbolt trusts its pages. Given a bad one it can drop keys silently, or crash in a goroutine whose panic
// nobody can catch, and its own check follows damaged pointers and lengths until the process dies.
// Reading with system calls also keeps a large file out of the process's resident memory.
//
// Invariants:
//   - No content of the file causes a panic, a loop, or a buffer much larger than the file.
//   - What is wrong with the file is a [Fault]. Any other error is the system's or a visitor's.
package boltfile
