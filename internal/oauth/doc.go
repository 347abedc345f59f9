// Package oauth is the broker's side of an OpenID provider: it finds the provider's keys, checks its tokens,
// and takes a browser through its sign-on.
//
// Invariants:
//   - A token whose key is known is checked without the issuer. A failure to read the keys never drops one.
//   - Tokens and browsers can make a node call the issuer only at a bounded rate.
//   - Only the configured issuer says where keys are. A token's own header never does.
//   - No error holds a token.
//
// Tokens live by the machine's clock, as their issuer does, and not by message time.
package oauth
