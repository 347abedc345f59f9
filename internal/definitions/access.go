package definitions

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	routing "github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Each error here starts with the key that is at fault.

const maxName = 255

func checkName(key, name string) error {
	if name == "" {
		return fmt.Errorf("%s is missing", key)
	}
	return checkText(key, name)
}

func checkText(key, text string) error {
	if len(text) > maxName || !utf8.ValidString(text) {
		return fmt.Errorf("%s: want up to %d bytes of UTF-8, not the %d of %.40q", key, maxName, len(text), text)
	}
	return nil
}

func checkChoice(key, text string, choices ...string) error {
	if !slices.Contains(choices, text) {
		return fmt.Errorf("%s: want %s, not %.40q", key, jsonform.OneOf(choices), text)
	}
	return nil
}

func checkPattern(key, source string) error {
	if err := routing.CheckPattern(source); err != nil {
		return skippable(fmt.Errorf("%s: %w", key, err)) // RabbitMQ's PCRE knows a few more forms
	}
	return nil
}

// Check returns the user as the state holds it. With neither a password nor a hash, no password works.
// A password takes a good fraction of a second.
func (u *User) Check() (state.User, error) {
	checked := state.User{Name: u.Name}
	if u.Tags != nil {
		checked.Tags = *u.Tags
	} else if u.Administrator {
		checked.Tags = []string{"administrator"}
	}
	if u.PasswordHash != nil {
		checked.PasswordHash = *u.PasswordHash
	}
	checked.Algorithm = cmp.Or(u.HashingAlgorithm, auth.AlgorithmOf(checked.PasswordHash))
	err := checkName("name", u.Name)
	switch hasPassword := u.Password != nil && *u.Password != ""; {
	case err != nil:
	case hasPassword && checked.PasswordHash != "":
		err = errors.New("password: want either this or password_hash, not both")
	case hasPassword:
		checked.Algorithm, checked.PasswordHash = auth.Slow, auth.Hash(auth.Slow, *u.Password)
	default:
		err = skippable(checkHash(checked))
	}
	return checked, err
}

func checkHash(u state.User) error {
	if err := checkChoice("hashing_algorithm", u.Algorithm, auth.RabbitSHA256, auth.RabbitSHA512, auth.RabbitMD5, auth.Slow); err != nil {
		return err
	}
	if u.PasswordHash != "" && !auth.Fits(u.Algorithm, u.PasswordHash) {
		return fmt.Errorf("password_hash: want the base64 of a salt and a digest by %s, or else another hashing_algorithm", u.Algorithm)
	}
	return nil
}

// undefined is what some releases of RabbitMQ export for a queue type that was never set.
const undefined = "undefined"

func (v *VHost) defaultQueueType() string {
	return cmp.Or(strings.TrimPrefix(v.DefaultQueueType, undefined), strings.TrimPrefix(v.Metadata.DefaultQueueType, undefined))
}

// Unsupported names what the virtual host asks for and the broker lacks.
func (v *VHost) Unsupported() (features []string) {
	if v.Tracing {
		features = append(features, "the tracing")
	}
	if v.Protected || v.Metadata.Protected {
		features = append(features, "the protection from deletion")
	}
	return features
}

// Check returns the virtual host as the state holds it.
func (v *VHost) Check() (state.VHostDef, error) {
	checked := state.VHostDef{Name: v.Name, Description: cmp.Or(v.Description, v.Metadata.Description), Tags: v.Tags, DefaultQueueType: v.defaultQueueType()}
	if len(checked.Tags) == 0 {
		checked.Tags = v.Metadata.Tags
	}
	return checked, cmp.Or(checkName("name", v.Name),
		checkChoice("default_queue_type", cmp.Or(checked.DefaultQueueType, settings.Classic), settings.Classic, settings.Quorum))
}

// Check returns the permission as the state holds it.
func (p *Permission) Check() (state.Permission, error) {
	return state.Permission{VHost: p.VHost, User: p.User, Configure: p.Configure, Write: p.Write, Read: p.Read},
		cmp.Or(checkName("user", p.User), checkName("vhost", p.VHost),
			checkPattern("configure", p.Configure), checkPattern("write", p.Write), checkPattern("read", p.Read))
}

// CheckScope is Check without the definition, which a preview does not need yet.
func (p *Policy) CheckScope() (state.Policy, error) {
	checked := state.Policy{VHost: p.VHost, Name: p.Name, Pattern: p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"), Priority: p.Priority, Operator: p.Operator}
	return checked, cmp.Or(checkName("name", p.Name), checkPattern("pattern", p.Pattern),
		checkChoice("apply-to", checked.ApplyTo, "all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams"))
}

// Check returns the policy as the state holds it, and a warning for each part that has no effect.
func (p *Policy) Check() (checked state.Policy, warnings []string, err error) {
	if checked, err = p.CheckScope(); err != nil {
		return checked, nil, err
	}
	read := settings.ReadPolicy
	if p.Operator {
		read = settings.ReadOperatorPolicy
	}
	checked.Definition, warnings, err = read(p.Definition)
	if err != nil {
		return checked, nil, skippable(fmt.Errorf("definition: %w", err)) // plugins add keys
	}
	if p.Operator && checked.ApplyTo == "exchanges" {
		warnings = append(warnings, "an operator policy caps only queues, so one for exchanges has no effect")
	}
	return checked, warnings, nil
}
