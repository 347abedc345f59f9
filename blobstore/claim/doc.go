// Package claim names bodies that are kept outside the queues, and the packs that hold them.
//
// A claim is what a message carries. A place is where the claim's bytes are today. Neither a claim
// nor a pack id is ever used twice.
//
// It is a part of the broker, and may change in any release. Applications use package client.
package claim
