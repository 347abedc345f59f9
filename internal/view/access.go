package view

import (
	"encoding/json"
	"strings"
)

// Tags is a list of tags. It also reads the comma-separated string that RabbitMQ 3 wrote.
type Tags []string

// MarshalJSON writes an array, also for nil.
func (t Tags) MarshalJSON() ([]byte, error) { return json.Marshal(append([]string{}, t...)) }

// UnmarshalJSON reads an array or a string.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var list []string
	var text string
	if json.Unmarshal(data, &text) == nil {
		list = strings.Split(text, ",")
	} else if err := json.Unmarshal(data, &list); err != nil {
		return err
	}
	*t = Tags{}
	for _, tag := range list {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}

// Whoami is the user who is asking.
type Whoami struct {
	Name string `json:"name"`
	Tags Tags   `json:"tags"`
	// ByToken means that the login is by OAuth 2, and so is none of the broker's users.
	ByToken bool `json:"by_token,omitempty"`
}

// A User may log in.
type User struct {
	Name             string `json:"name"`
	PasswordHash     string `json:"password_hash"`
	HashingAlgorithm string `json:"hashing_algorithm"`
	Tags             Tags   `json:"tags"`
	Limits           Limits `json:"limits"`
}

// UserSettings is the body that creates or changes a user. What is nil stays as it is.
type UserSettings struct {
	Password         *string `json:"password,omitempty"`
	PasswordHash     *string `json:"password_hash,omitempty"`
	HashingAlgorithm string  `json:"hashing_algorithm,omitempty"`
	Tags             *Tags   `json:"tags,omitempty"`
}

// VHostSettings is the body that creates or changes a virtual host.
type VHostSettings struct {
	Description      string `json:"description"`
	Tags             Tags   `json:"tags"`
	DefaultQueueType string `json:"default_queue_type,omitempty"`
}

// A VHost is a virtual host with its depth.
type VHost struct {
	Name string `json:"name"`
	VHostSettings
	Metadata VHostSettings `json:"metadata"`
	Tracing  bool          `json:"tracing"`
	Depth
	ClusterState map[string]string `json:"cluster_state"`
}

// A Permission holds the patterns of the names that a user may use in a virtual host.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// A TopicPermission holds the patterns of the routing keys that a user may use on an exchange.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// An ImportReport says what an import of definitions did, or in a dry run would do.
type ImportReport struct {
	DryRun bool `json:"dry_run"`
	// These count by kind: "users", "vhosts", "permissions", "policies", "exchanges", "queues", "bindings".
	Created   map[string]int `json:"created"`
	Updated   map[string]int `json:"updated"`
	Unchanged map[string]int `json:"unchanged"`
	// Skipped names what is unsupported.
	Skipped  []string `json:"skipped"`
	Warnings []string `json:"warnings"`
	// Changes names all that is created or changed.
	Changes []ImportChange `json:"changes"`
	// Cautions tells of those that touch the importer's own access, or the cluster's name.
	Cautions []string `json:"cautions"`
	// EndsLogin says that the importer's password is replaced, or that they lose the last tag that lets them in.
	EndsLogin bool `json:"ends_login"`
	// Losses is what the file's policies would cost. Only a dry run counts it.
	Losses Losses `json:"losses"`
}

// An ImportChange is one thing that an import creates or changes.
type ImportChange struct {
	Kind    string `json:"kind"`
	VHost   string `json:"vhost,omitempty"`
	Name    string `json:"name"`
	Created bool   `json:"created"`
	// Details says in words what is changed.
	Details []string `json:"details,omitempty"`
}

// Names is the body that asks for Rights.
type Names struct {
	Queues    []string `json:"queues"`
	Exchanges []string `json:"exchanges"`
}

// Rights is what the user who asks may do in a virtual host.
type Rights struct {
	// Permitted says that they have a permission there, and Any which of its patterns allow some name.
	Permitted bool  `json:"permitted"`
	Any       Grant `json:"any"`
	// These have one for each of the Names, in order.
	Queues    []Grant `json:"queues"`
	Exchanges []Grant `json:"exchanges"`
}

// A Grant is what a permission allows.
type Grant struct {
	Configure bool `json:"configure"`
	Write     bool `json:"write"`
	Read      bool `json:"read"`
}
