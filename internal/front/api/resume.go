package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/access"
)

// Resume returns the login of which [access.Identity.Seal] made a proof, for use with AsUser.
func (s *Server) Resume(key []byte, name, terms string, seal []byte) (access.Identity, error) {
	return s.config.Logins.Unseal(key, name, terms, seal)
}

// Refusal returns the status and the reason with which to answer an error from Login.
func Refusal(err error) (status int, reason string) { return statusOf(err) }
