package definitions

import (
	"cmp"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/jsonform"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Options say how to read a file.
type Options struct {
	// VHost, if set, takes the file's policies and topology, and the rest of the file is left out.
	VHost string
	// SkipUnsupported leaves out what the broker does not have. Otherwise that refuses the file.
	SkipUnsupported bool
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
	skipped         map[object]bool
	bindings        map[bindingIdentity]bool
}

// Parse reads an export of RabbitMQ 3 or 4, or of this broker. An error names its place in the text.
func Parse(text []byte, options Options) (*File, error) {
	var doc Document
	if err := jsonform.Decode(text, &doc, jsonform.RefuseUnknown); err != nil {
		return nil, err
	}
	p := parser{
		options: options, fallback: doc.OriginalVHost,
		positions: map[object]int{}, skipped: map[object]bool{}, bindings: map[bindingIdentity]bool{},
	}
	if options.VHost != "" && len(doc.Users)+len(doc.VHosts)+len(doc.Permissions) > 0 {
		p.warn("the users, virtual hosts and permissions are left out of an import into one virtual host")
		doc.Users, doc.VHosts, doc.Permissions, doc.TopicPermissions, doc.GlobalParameters = nil, nil, nil, nil, nil
	}
	if len(doc.Limits.Raw) > 0 {
		p.skip("the limits of the virtual host")
	}
	err := cmp.Or(
		each("users", doc.Users, p.user), each("vhosts", doc.VHosts, p.vhost), each("permissions", doc.Permissions, p.permission),
		each("topic_permissions", doc.TopicPermissions, p.topicPermission), each("parameters", doc.Parameters, p.parameter),
		each("global_parameters", doc.GlobalParameters, p.globalParameter), each("policies", doc.Policies, p.policy),
		each("exchanges", doc.Exchanges, p.exchange), each("queues", doc.Queues, p.queue), each("bindings", doc.Bindings, p.binding))
	if err != nil {
		return nil, err
	}
	if len(p.Skipped) > 0 && !options.SkipUnsupported {
		return nil, unsupported(p.Skipped)
	}
	return &p.File, nil
}

func unsupported(names []string) error {
	const shown = 50
	list := strings.Join(names[:min(len(names), shown)], "; ")
	if len(names) > shown {
		list += fmt.Sprintf("; and %d more", len(names)-shown)
	}
	return fmt.Errorf("nothing was imported, because these are unsupported: %s. Take them out of the file, or leave them out "+
		"with `cloakroom definitions import --skip-unsupported` (over HTTP, ?skip_unsupported=true)", list)
}

func each[T any](key string, items []T, read func(*T) error) error {
	for i := range items {
		if err := read(&items[i]); err != nil {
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
		return fmt.Errorf("name: %s is defined twice, in different ways", o)
	}
	return nil
}

// place turns the virtual host that an object names into the one that it goes to.
func (p *parser) place(vhost *string) error {
	if p.named = cmp.Or(p.named, *vhost); p.options.VHost != "" && *vhost != "" && *vhost != p.named {
		return fmt.Errorf("vhost: the file has both '%s' and '%s', so it cannot go into one virtual host", p.named, *vhost)
	}
	if *vhost = cmp.Or(p.options.VHost, *vhost, p.fallback); *vhost == "" {
		return fmt.Errorf("%w: name one, or import the file into one virtual host", checkName("vhost", ""))
	}
	return nil
}

func (p *parser) user(u *User) error {
	checked, err := u.Check()
	if err != nil {
		return err
	}
	o := object{kind: "user", name: u.Name}
	if len(u.Limits) > 0 {
		p.skip("the limits of %s", o)
	}
	return add(p, &p.define.Users, o, checked)
}

func (p *parser) vhost(v *VHost) error {
	o := object{kind: "vhost", name: v.Name}
	if len(v.Limits.Raw) > 0 {
		p.skip("the limits of %s", o)
	}
	if v.defaultQueueType() == stream {
		p.skip("streams as the default queue type of %s", o)
		v.DefaultQueueType = settings.Classic
	}
	checked, err := v.Check()
	return cmp.Or(err, add(p, &p.define.VHosts, o, checked))
}

func (p *parser) permission(given *Permission) error {
	checked, err := given.Check()
	return cmp.Or(err, add(p, &p.define.Permissions, object{"the permission of user", given.VHost, given.User}, checked))
}

func (p *parser) topicPermission(t *topicPermission) error {
	p.skip("the topic permission of user '%s' on %s", t.User, object{"exchange", t.VHost, t.Exchange})
	return nil
}

func (p *parser) parameter(given *parameter) error {
	p.skip("%s", object{cmp.Or(given.Component, "parameter"), given.VHost, given.Name})
	return nil
}

// bookkeeping are the global parameters that RabbitMQ sets for itself.
var bookkeeping = []string{"internal_cluster_id", "cluster_tags", "imported_definition_hash_value"}

func (p *parser) globalParameter(given *parameter) error {
	switch name, _ := given.Value.Text(); {
	case given.Name == state.ClusterNameSetting:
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
	o := object{"policy", given.VHost, given.Name}
	for _, warning := range warnings {
		p.warn("%s: %s", o, warning)
	}
	return cmp.Or(err, add(p, &p.define.Policies, o, checked))
}
