package relay

import "net/netip"

// Credentials are what a client logs in with.
type Credentials struct {
	Name, Password string
	// Certified means that Name is from a certificate which the client's node has verified, so there is no Password.
	Certified bool
	// OnlyToken means that Password is refused unless it is a token.
	OnlyToken bool
	From      netip.Addr
}
