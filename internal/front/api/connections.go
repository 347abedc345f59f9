package api

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func (c *Call) noConnection() error { return notFound("no connection '%s'", c.path("name")) }

func listConnections(c *Call, o admin.Operator) error {
	all, err := o.Connections(c.path("vhost"))
	return sendList(c, slices.DeleteFunc(all, func(conn view.Connection) bool {
		client, _ := conn.ClientProperties.Get("product")
		product, _ := client.Text()
		return !c.searchFinds(conn.Name, conn.UserProvidedName, conn.User, conn.State, product)
	}), err)
}

func showConnection(c *Call, o admin.Operator) error {
	all, err := o.Connections(admin.Everywhere)
	return sendFirst(c, all, err, func(conn view.Connection) bool { return conn.Name == c.path("name") }, c.noConnection())
}

func listConnectionsOfUser(c *Call, o admin.Operator) error {
	all, err := o.Connections(admin.Everywhere)
	return sendList(c, slices.DeleteFunc(all, func(conn view.Connection) bool { return conn.User != c.path("user") }), err)
}

func closeConnections(c *Call, o admin.Operator) error {
	count, err := o.Disconnect(c.path("name"), c.path("user"), cmp.Or(c.Request.Header.Get("X-Reason"), "closed by an operator"))
	if err == nil && count == 0 && c.path("user") == "" {
		return c.noConnection()
	}
	return c.done(err)
}

func listChannels(o admin.Operator, vhost string) ([]view.Channel, error) {
	return o.Channels(vhost, "")
}

func listChannelsOfConnection(c *Call, o admin.Operator) error {
	connections, err := o.Connections(admin.Everywhere)
	i := slices.IndexFunc(connections, func(conn view.Connection) bool { return conn.Name == c.path("name") })
	if i < 0 {
		return cmp.Or(err, c.noConnection())
	}
	all, err := o.Channels(connections[i].VHost, "")
	return sendList(c, slices.DeleteFunc(all, func(ch view.Channel) bool { return ch.ConnectionDetails.Name != c.path("name") }), err)
}

func showChannel(c *Call, o admin.Operator) error {
	name := c.path("name")
	all, err := o.Channels(admin.Everywhere, name)
	return sendFirst(c, all, err, func(ch view.Channel) bool { return ch.Name == name }, notFound("no channel '%s'", name))
}
