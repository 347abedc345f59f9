package settings

import (
	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// alternateKey is both the argument and the policy key.
const alternateKey = "alternate-exchange"

// ExchangeTypes returns those that can be declared.
func ExchangeTypes() (types []string) {
	for _, kind := range exchange.Kinds() {
		types = append(types, string(kind))
	}
	return append(types, state.DelayedType)
}

// CheckExchange refuses an unknown type, and malformed arguments.
func CheckExchange(x *state.Exchange) error {
	var kind exchange.Kind
	if x.Type == state.DelayedType {
		v, _ := x.Arguments.Get(state.DelayedTypeArgument)
		if want := readChoice(&kind, v, exchange.Kinds()...); want != "" {
			return invalid("arg", state.DelayedTypeArgument, v, want)
		}
	} else if want := readChoice(new(string), field.String(x.Type), ExchangeTypes()...); want != "" {
		return refusal.Errorf(refusal.Invalid, "unknown exchange type '%s': want %s", x.Type, want)
	}
	if v, ok := x.Arguments.Get(alternateKey); ok {
		if want := readName(new(*string), v); want != "" {
			return invalid("arg", alternateKey, v, want)
		}
	}
	if x.Kind() == exchange.ConsistentHash {
		return checkHashing(x.Arguments)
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

// CheckBinding refuses a malformed key or arguments of a binding from an exchange of the given kind.
func CheckBinding(source exchange.Kind, key string, arguments field.Table) error {
	if source == exchange.ConsistentHash {
		return checkWeight(key)
	}
	if v, ok := arguments.Get("x-match"); ok && source == exchange.Headers {
		if want := readChoice(new(string), v, "all", "any", "all-with-x", "any-with-x"); want != "" {
			return invalid("arg", "x-match", v, want)
		}
	}
	return nil
}
