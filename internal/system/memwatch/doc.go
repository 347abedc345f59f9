// Package memwatch decides when a node is short of memory.
//
// What counts is the anonymous memory of the whole process, since that is what gets it killed. Pages of
// mapped files do not: the system can take them back. Nor does garbage, so the collector runs before an
// alarm is raised, and again while it lasts, which is how an idle node finds that it has room again.
// The package changes no setting of the Go runtime, as the process may be another program's.
package memwatch
