package definitions

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/auth"
	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// Options say how to read a file.
type Options struct {
	// VHost, if set, takes the file's policies and topology, and the rest of the file is left out.
	VHost string
	// SkipUnsupported leaves out what the broker does not have. Otherwise that refuses the file.
	SkipUnsupported bool
	// Importer becomes the user of the links that name none. It is "" for a node's own file, and for a token.
	Importer string
}

// A File is definitions that have been checked, as far as that needs no state.
type File struct {
	// Skipped names what is unsupported. Warnings name what is accepted and has no effect.
	Skipped, Warnings []string
	// Restorations are a starting node's. No text can give one.
	Restorations []state.Restoration

	define state.Define
}

// Log records what an import has left out.
func (f *File) Log(logger *slog.Logger) {
	for _, what := range f.Skipped {
		logger.Warn("an unsupported definition is left out", "what", what)
	}
	for _, what := range f.Warnings {
		logger.Warn("a definition has no effect", "what", what)
	}
}

// An object is anything that a file can define only once.
type object struct{ kind, vhost, name string }

func (o object) String() string {
	if o.vhost == "" {
		return fmt.Sprintf("%s '%s'", o.kind, o.name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", o.kind, o.name, o.vhost)
}

type parser struct {
	File
	options Options
	// fallback is the virtual host of objects that name none, and named the first that any object named.
	fallback, named string
	positions       map[object]int // in the lists of define
	// skipped are unsupported, and reserved have names under which RabbitMQ imports nothing.
	skipped, reserved map[object]bool
	// ours says that this broker wrote the file.
	ours     bool
	bindings map[bindingIdentity]bool
}

// Parse reads an export of RabbitMQ, or of this broker. An error names its place in the text.
func Parse(text []byte, options Options) (*File, error) {
	var doc Document
	passed, err := jsonform.DecodeFile(text, &doc)
	if err != nil {
		return nil, err
	}
	if isRefusal(passed) {
		return nil, errors.New("this is what a broker answers when it refuses a request, so the export has failed: take it again")
	}
	p := parser{
		options: options, fallback: doc.OriginalVHost, ours: doc.ProductName == view.ProductName,
		positions: map[object]int{}, skipped: map[object]bool{}, reserved: map[object]bool{}, bindings: map[bindingIdentity]bool{},
	}
	p.notePassed(passed)
	if bytes.Contains(text, []byte(alteredBytes)) {
		p.warn("the export put a text that starts with %q in place of some bytes, and that text is what is imported", alteredBytes)
	}
	if options.VHost != "" && len(doc.Users)+len(doc.VHosts)+len(doc.Permissions)+len(doc.TopicPermissions) > 0 {
		p.warn("the users, virtual hosts and permissions are left out of an import into one virtual host")
		doc.Users, doc.VHosts, doc.Permissions, doc.TopicPermissions, doc.GlobalParameters = nil, nil, nil, nil, nil
	}
	if err := p.ownLimits(doc.Limits); err != nil {
		return nil, err
	}
	err = cmp.Or(
		each(&p, "users", doc.Users, p.user), each(&p, "vhosts", doc.VHosts, p.vhost), each(&p, "permissions", doc.Permissions, p.permission),
		each(&p, "topic_permissions", doc.TopicPermissions, p.topicPermission), each(&p, "parameters", doc.Parameters, p.parameter),
		each(&p, "global_parameters", doc.GlobalParameters, p.globalParameter), each(&p, "policies", doc.Policies, p.policy),
		each(&p, "exchanges", doc.Exchanges, p.exchange), each(&p, "queues", doc.Queues, p.queue), each(&p, "bindings", doc.Bindings, p.binding),
		each(&p, "schedules", doc.Schedules, p.schedule))
	if err != nil {
		return nil, err
	}
	if len(p.Skipped) > 0 && !options.SkipUnsupported {
		return nil, unsupported(p.Skipped)
	}
	return &p.File, nil
}

// alteredBytes starts what RabbitMQ exports in place of a value that is not UTF-8.
const alteredBytes = "Not UTF-8, base64 is: "

// isRefusal knows the body of an HTTP error, which curl saves in place of an export. All its keys would be passed over.
func isRefusal(passed jsonform.Passed) bool {
	return len(passed.Unknown) == 2 && passed.Unknown[0].Place == "error" && passed.Unknown[1].Place == "reason"
}

func (p *parser) notePassed(passed jsonform.Passed) {
	for _, key := range passed.Unknown {
		if key.Count == 1 {
			p.warn("the unknown key %.200q is passed over", key.Place)
		} else {
			p.warn("the unknown key %.200q is passed over, there and in %d more like it", key.Place, key.Count-1)
		}
	}
	for _, place := range passed.Repeated {
		p.skip("the second value of %s, which is given twice", place)
	}
}

func unsupported(names []string) error {
	const shown = 50
	list := strings.Join(names[:min(len(names), shown)], "; ")
	if len(names) > shown {
		list += fmt.Sprintf("; and %d more", len(names)-shown)
	}
	return fmt.Errorf("nothing was imported, because these are unsupported: %s. Take them out of the file, or leave them out "+
		"with `cloakroom definitions import --skip-unsupported` (over HTTP, ?skip_unsupported=true; at a start, --definitions-skip-unsupported)", list)
}

// A skippableError refuses something that RabbitMQ may import. An import can go on without it.
type skippableError struct{ error }

func skippable(err error) error {
	if err == nil {
		return nil
	}
	return skippableError{err}
}

func isSkippable(err error) bool { return errors.As(err, new(skippableError)) }

func each[T any](p *parser, key string, items []T, read func(*T) error) error {
	for i := range items {
		switch err := read(&items[i]); {
		case isSkippable(err):
			p.skip("%s[%d].%v", key, i, err)
		case err != nil:
			return fmt.Errorf("%s[%d].%w", key, i, err)
		}
	}
	return nil
}

func (p *parser) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *parser) skip(format string, args ...any) {
	p.Skipped = append(p.Skipped, fmt.Sprintf(format, args...))
}

// add appends a definition, unless the list has it already.
func add[T any](p *parser, list *[]T, o object, definition T) error {
	i, twice := p.positions[o]
	switch {
	case !twice:
		p.positions[o], *list = len(*list), append(*list, definition)
	case !reflect.DeepEqual((*list)[i], definition):
		return skippable(fmt.Errorf("name: %s is defined twice, in different ways", o))
	}
	return nil
}

// place turns the virtual host that an object names into the one that it goes to.
func (p *parser) place(vhost *string) error {
	p.named = cmp.Or(p.named, *vhost)
	if p.options.VHost != "" && *vhost != "" && *vhost != p.named {
		return fmt.Errorf("vhost: the file has both '%s' and '%s', so it cannot go into one virtual host", p.named, *vhost)
	}
	*vhost = cmp.Or(p.options.VHost, *vhost, p.fallback)
	if *vhost == "" {
		return fmt.Errorf("%w: name one, or import the file into one virtual host", checkName("vhost", ""))
	}
	return nil
}

func (p *parser) user(u *User) error {
	checked, err := u.Check()
	o := object{kind: "user", name: u.Name}
	if isSkippable(err) { // RabbitMQ takes any hash, and then lets no password match it
		checked.Algorithm, checked.PasswordHash = auth.RabbitSHA256, ""
		err = skippable(fmt.Errorf("%w, so %s can have no password", err, o))
	} else if err != nil {
		return err
	}
	return cmp.Or(add(p, &p.define.Users, o, checked), p.limits("limits", state.Limit{User: u.Name}, field.Nested(u.Limits)), err)
}

func (p *parser) vhost(v *VHost) error {
	o := object{kind: "vhost", name: v.Name}
	for _, feature := range v.Unsupported() {
		p.skip("%s of %s", feature, o)
	}
	if v.defaultQueueType() == stream {
		p.skip("streams as the default queue type of %s", o)
		v.DefaultQueueType = settings.Classic
	}
	checked, err := v.Check()
	return cmp.Or(err, add(p, &p.define.VHosts, o, checked), p.limits("limits", state.Limit{VHost: v.Name}, v.Limits))
}

func (p *parser) permission(given *Permission) error {
	checked, err := given.Check()
	if err != nil {
		return err
	}
	return add(p, &p.define.Permissions, object{"the permission of user", given.VHost, given.User}, checked)
}

func (p *parser) parameter(given *parameter) error {
	if linkdef.IsComponent(given.Component) {
		return p.link(given)
	}
	switch given.Component {
	case LimitsComponent:
		return p.limitsParameter(given)
	case OperatorPolicyComponent:
		return p.operatorPolicy(given)
	}
	p.skip("%s", object{cmp.Or(given.Component, "parameter"), given.VHost, given.Name})
	return nil
}

// bookkeeping are the global parameters that RabbitMQ sets for itself.
var bookkeeping = []string{"internal_cluster_id", "cluster_tags", "imported_definition_hash_value"}

func (p *parser) globalParameter(given *parameter) error {
	switch name, _ := given.Value.Text(); {
	case given.Name == state.ClusterNameSetting && name != "":
		p.define.Settings = []state.Setting{{Name: state.ClusterNameSetting, Value: name}}
		return checkName("value", name)
	case !slices.Contains(bookkeeping, given.Name):
		p.warn("the global parameter '%s' has no effect, and is not kept", given.Name)
	}
	return nil
}

func (p *parser) policy(given *Policy) error {
	if err := p.place(&given.VHost); err != nil {
		return err
	}
	checked, warnings, err := given.Check()
	if err != nil {
		return err
	}
	o := object{view.PolicyNoun(given.Operator), given.VHost, given.Name}
	for _, warning := range warnings {
		p.warn("%s: %s", o, warning)
	}
	if i, twice := p.positions[o]; twice && !reflect.DeepEqual(p.define.Policies[i], checked) {
		p.warn("%s is defined twice, and as in RabbitMQ the later one counts", o)
		p.define.Policies[i] = checked
	}
	return add(p, &p.define.Policies, o, checked)
}
