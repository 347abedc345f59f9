package api

import "github.com/cloakroom-mq/cloakroom/internal/engine"

// Resume returns the login of which [engine.Identity.Seal] made a proof, for use with AsUser.
func (s *Server) Resume(key []byte, name, terms string, seal []byte) (engine.Identity, error) {
	return s.logins.Unseal(key, name, terms, seal)
}

// Refusal returns the status and the reason with which to answer an error from Login.
func Refusal(err error) (status int, reason string) { return statusOf(err) }
