// Package blobstore defines where a broker keeps its packs, the objects that hold large bodies.
//
// It has the memory and file stores, and [Encrypt], which wraps any store. The remote stores are in
// sub-packages, so that a program links only those that it imports. To supply another, implement
// [Store] and run package storetest against it.
//
// Every store keeps three promises: an object is seen whole or not at all, it is durable once
// Commit has returned, and [ErrNotFound] is never the answer of a store that could not look.
// One that is also an [ExclusiveStore] decides a race between two copies of a broker's data.
package blobstore
