// Package leader is one term of leadership: the lock, proposals, timers, and carrying out what queues and journals decide.
//
// A [Leader] turns requests into commands, and acts on their results, which come back in the order in
// which they were proposed. What it holds itself is soft state, which the next leader starts without.
// It knows no client. It calls those above it only through [Clients] and [Reader], with the lock held.
//
// The state's lock guards everything here, and all that the packages above keep for a term. They take
// it through [Leader.Do] and its two variants, and in no other way. Every method needs the lock unless
// it says otherwise. Only one whose name begins with Await, and a [Paced] walk, lets it go in between,
// after which the state may be quite different.
package leader
