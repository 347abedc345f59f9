package view

import "github.com/cloakroom-mq/cloakroom/internal/wire/field"

// A Connection is one AMQP client.
type Connection struct {
	Name             string      `json:"name"`
	VHost            string      `json:"vhost"`
	User             string      `json:"user"`
	Node             string      `json:"node"`
	State            string      `json:"state"`
	Type             string      `json:"type"`
	Protocol         string      `json:"protocol"`
	Host             string      `json:"host"`
	Port             int         `json:"port"`
	PeerHost         string      `json:"peer_host"`
	PeerPort         int         `json:"peer_port"`
	SSL              bool        `json:"ssl"`
	SSLProtocol      string      `json:"ssl_protocol,omitempty"`
	PeerCertSubject  string      `json:"peer_cert_subject,omitempty"`
	AuthMechanism    string      `json:"auth_mechanism"`
	ClientProperties field.Table `json:"client_properties"`
	UserProvidedName string      `json:"user_provided_name,omitempty"`
	FrameMax         int         `json:"frame_max"`
	ChannelMax       int         `json:"channel_max"`
	TimeoutSeconds   int         `json:"timeout"`
	ConnectedAt      int64       `json:"connected_at"`
	Channels         int         `json:"channels"`
	// TokenExpiresAt is when it ends, unless it is renewed. It is 0 for a login without a token.
	TokenExpiresAt int64 `json:"token_expires_at,omitempty"`
}

// A Channel is one channel of a connection.
type Channel struct {
	Name                   string            `json:"name"`
	Number                 int               `json:"number"`
	VHost                  string            `json:"vhost"`
	User                   string            `json:"user"`
	Node                   string            `json:"node"`
	State                  string            `json:"state"`
	ConnectionDetails      ConnectionDetails `json:"connection_details"`
	Confirm                bool              `json:"confirm"`
	Transactional          bool              `json:"transactional"`
	PrefetchCount          int               `json:"prefetch_count"`
	GlobalPrefetchCount    int               `json:"global_prefetch_count"`
	ConsumerCount          int               `json:"consumer_count"`
	ConsumerDetails        []Consumer        `json:"consumer_details,omitzero"` // not in lists
	MessagesUnacknowledged int               `json:"messages_unacknowledged"`
	MessagesUnconfirmed    int               `json:"messages_unconfirmed"`
	MessageStats           Stats             `json:"message_stats"`
}

// ConnectionDetails names a channel's connection.
type ConnectionDetails struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

// A Consumer takes from a queue, or follows a journal.
type Consumer struct {
	ConsumerTag            string         `json:"consumer_tag"`
	Queue                  Name           `json:"queue"`
	ChannelDetails         ChannelDetails `json:"channel_details"`
	AckRequired            bool           `json:"ack_required"`
	Exclusive              bool           `json:"exclusive"`
	PrefetchCount          int            `json:"prefetch_count"`
	Arguments              field.Table    `json:"arguments"`
	Active                 bool           `json:"active"`
	ActivityStatus         string         `json:"activity_status"`
	MessagesUnacknowledged int            `json:"messages_unacknowledged"`
	// TimeoutMillis is how long it may hold a delivery, or 0 for as long as it likes.
	TimeoutMillis int64 `json:"consumer_timeout"`
}

// ChannelDetails names a consumer's channel.
type ChannelDetails struct {
	Name           string `json:"name"`
	Number         int    `json:"number"`
	ConnectionName string `json:"connection_name"`
	Node           string `json:"node"`
	User           string `json:"user"`
	PeerHost       string `json:"peer_host"`
	PeerPort       int    `json:"peer_port"`
}

// A Name is an object's name with its virtual host.
type Name struct {
	Name  string `json:"name"`
	VHost string `json:"vhost"`
}
