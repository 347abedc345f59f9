package wire

import (
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/internal/wire/reply"
)

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties field.Table
	Mechanisms       string
	Locales          string
}

func (m *ConnectionStart) walk(c *codec) ID {
	c.octet(&m.VersionMajor)
	c.octet(&m.VersionMinor)
	c.table(&m.ServerProperties)
	c.longstr(&m.Mechanisms)
	c.longstr(&m.Locales)
	return IDConnectionStart
}

// ConnectionStartOk carries the login.
type ConnectionStartOk struct {
	ClientProperties field.Table
	Mechanism        string
	Response         string
	Locale           string
}

func (m *ConnectionStartOk) walk(c *codec) ID {
	c.table(&m.ClientProperties)
	c.shortstr(&m.Mechanism)
	c.longstr(&m.Response)
	c.shortstr(&m.Locale)
	return IDConnectionStartOk
}

// ConnectionSecure asks for a further step of the login.
type ConnectionSecure struct {
	Challenge string
}

func (m *ConnectionSecure) walk(c *codec) ID {
	c.longstr(&m.Challenge)
	return IDConnectionSecure
}

// ConnectionSecureOk answers ConnectionSecure.
type ConnectionSecureOk struct {
	Response string
}

func (m *ConnectionSecureOk) walk(c *codec) ID {
	c.longstr(&m.Response)
	return IDConnectionSecureOk
}

// ConnectionTune proposes limits, and a heartbeat in seconds.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (m *ConnectionTune) walk(c *codec) ID {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
	return IDConnectionTune
}

// ConnectionTuneOk settles the limits.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (m *ConnectionTuneOk) walk(c *codec) ID {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
	return IDConnectionTuneOk
}

// ConnectionOpen chooses the virtual host.
type ConnectionOpen struct {
	VirtualHost string
}

func (m *ConnectionOpen) walk(c *codec) ID {
	c.shortstr(&m.VirtualHost)
	c.shortstr(new(string)) // reserved
	c.bit(new(bool))        // reserved
	return IDConnectionOpen
}

// ConnectionOpenOk answers ConnectionOpen.
type ConnectionOpenOk struct {
	// User is who has logged in. AMQP reserves the field, so only a client with Extensions2 is told.
	User string
}

func (m *ConnectionOpenOk) walk(c *codec) ID {
	c.shortstr(&m.User)
	return IDConnectionOpenOk
}

// ConnectionClose ends the connection, and names the method that caused it, if any.
type ConnectionClose struct {
	Code     reply.Code
	Text     string
	ClassID  uint16
	MethodID uint16
}

func (m *ConnectionClose) walk(c *codec) ID {
	c.code(&m.Code)
	c.shortstr(&m.Text)
	c.short(&m.ClassID)
	c.short(&m.MethodID)
	return IDConnectionClose
}

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{}

func (*ConnectionCloseOk) walk(*codec) ID { return IDConnectionCloseOk }

// ConnectionBlocked says that the broker has stopped reading publishes.
type ConnectionBlocked struct {
	Reason string
}

func (m *ConnectionBlocked) walk(c *codec) ID {
	c.shortstr(&m.Reason)
	return IDConnectionBlocked
}

// ConnectionUnblocked says that the broker reads publishes again.
type ConnectionUnblocked struct{}

func (*ConnectionUnblocked) walk(*codec) ID { return IDConnectionUnblocked }

// ConnectionUpdateSecret renews the credentials of an open connection.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

func (m *ConnectionUpdateSecret) walk(c *codec) ID {
	c.longstr(&m.NewSecret)
	c.shortstr(&m.Reason)
	return IDConnectionUpdateSecret
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{}

func (*ConnectionUpdateSecretOk) walk(*codec) ID { return IDConnectionUpdateSecretOk }
