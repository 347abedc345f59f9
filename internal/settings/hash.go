package settings

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// checkHashing refuses malformed arguments of a consistent-hash exchange.
func checkHashing(arguments field.Table) error {
	header, byHeader := arguments.Get(state.HashHeaderArgument)
	property, byProperty := arguments.Get(state.HashPropertyArgument)
	switch name, _ := header.Text(); {
	case byHeader && byProperty:
		return refusal.Errorf(refusal.Invalid, "%s and %s are mutually exclusive", state.HashHeaderArgument, state.HashPropertyArgument)
	case byHeader && (name == "" || len(name) > maxName):
		return invalid("arg", state.HashHeaderArgument, header, "the name of a header")
	case byProperty:
		if want := readChoice(new(string), property, exchange.PropertyMessageID, exchange.PropertyCorrelationID, exchange.PropertyTimestamp); want != "" {
			return invalid("arg", state.HashPropertyArgument, property, want)
		}
	}
	return nil
}

func checkWeight(key string) error {
	if _, ok := exchange.Weight(key); !ok {
		return refusal.Errorf(refusal.Invalid, "the key of a binding from an %s exchange is its weight: want a whole number, 1 or more, not '%.40s'",
			exchange.ConsistentHash, key)
	}
	return nil
}
