// Package admin is what operators do: listings, browsing, finding, users, policies and the map.
//
// An [Operator] works across virtual hosts, by the user's rank. A [Session] works on the messages of one,
// by the user's permissions there. Both check those themselves, so a front end decides nothing.
//
// Invariants:
//   - Looking changes no order, flag or count.
//   - Long work takes the leader's lock a slice at a time, so what it returns is of no single moment.
//   - An action on messages is one command, and passes over those that have moved on.
package admin
