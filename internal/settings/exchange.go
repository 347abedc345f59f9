package settings

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// alternateKey is both the argument and the policy key.
const alternateKey = "alternate-exchange"

// CheckExchange refuses an unknown type, and malformed arguments.
func CheckExchange(x *state.Exchange) error {
	kinds := []exchange.Kind{exchange.Direct, exchange.Fanout, exchange.Topic, exchange.Headers}
	var kind exchange.Kind
	if x.Type == state.DelayedType {
		v, _ := x.Arguments.Get(state.DelayedTypeArgument)
		if want := readChoice(&kind, v, kinds...); want != "" {
			return invalid("arg", state.DelayedTypeArgument, v, want)
		}
	} else if want := readChoice(&kind, field.String(x.Type), append(kinds, state.DelayedType)...); want != "" {
		return refusal.Errorf(refusal.Invalid, "unknown exchange type '%s': want %s", x.Type, want)
	}
	if v, ok := x.Arguments.Get(alternateKey); ok {
		if want := readName(new(*string), v); want != "" {
			return invalid("arg", alternateKey, v, want)
		}
	}
	return nil
}

// ExchangeDifference returns the first argument that has a meaning here, and differs.
func ExchangeDifference(received, current field.Table) *Difference {
	return difference(received, current, func(name string) bool { return name == alternateKey || name == state.DelayedTypeArgument })
}

// Alternate returns the alternate exchange that the arguments name, else the one that the policy does.
func Alternate(arguments, policy field.Table) (string, bool) {
	v, ok := arguments.Get(alternateKey)
	if !ok {
		v, _ = policy.Get(alternateKey)
	}
	return v.Text()
}

// CheckBinding refuses malformed arguments of a binding from an exchange of the given kind.
func CheckBinding(source exchange.Kind, arguments field.Table) error {
	if v, ok := arguments.Get("x-match"); ok && source == exchange.Headers {
		if want := readChoice(new(string), v, "all", "any", "all-with-x", "any-with-x"); want != "" {
			return invalid("arg", "x-match", v, want)
		}
	}
	return nil
}
