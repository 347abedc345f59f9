package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/definitions"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func topicRoutes() []Route {
	const own = " /api/topic-permissions/{vhost}/{user}"
	return []Route{
		{"GET /api/topic-permissions", administrator, operating(listTopicPermissions)},
		{"GET /api/users/{user}/topic-permissions", administrator, operating(listTopicPermissions)},
		{"GET /api/vhosts/{vhost}/topic-permissions", administrator, operating(listTopicPermissions)},
		{"GET" + own, administrator, operating(showTopicPermissions)},
		{"GET" + own + "/{exchange}", administrator, operating(showTopicPermissions)}, // RabbitMQ passes over the exchange too
		{"PUT" + own, administrator, operating(putTopicPermission)},
		{"DELETE" + own, administrator, operating(deleteTopicPermissions)},
		{"DELETE" + own + "/{exchange}", administrator, operating(deleteTopicPermission)},
	}
}

func listTopicPermissions(c *Call, o admin.Operator) error {
	permissions, err := o.TopicPermissions(c.path("vhost"), c.path("user"))
	return sendList(c, permissions, err)
}

// topicPermissions are all that one user has in one virtual host.
func (c *Call) topicPermissions(o admin.Operator) versioned[[]view.TopicPermission] {
	return versioned[[]view.TopicPermission]{c, func() ([]view.TopicPermission, error) {
		permissions, err := o.TopicPermissions(c.path("vhost"), c.path("user"))
		if err == nil && len(permissions) == 0 {
			err = admin.NoTopicPermission(c.path("vhost"), c.path("user"))
		}
		return permissions, err
	}}
}

func showTopicPermissions(c *Call, o admin.Operator) error { return c.topicPermissions(o).show() }

func putTopicPermission(c *Call, o admin.Operator) error {
	var given definitions.TopicPermission
	if err := Read(c, &given); err != nil {
		return err
	}
	given.VHost, given.User = c.path("vhost"), c.path("user")
	checked, err := given.Check()
	if err != nil {
		return invalid(err)
	}
	return c.granted(c.topicPermissions(o).inTurn(func() (bool, error) { return o.PutTopicPermission(checked) }))
}

func deleteTopicPermissions(c *Call, o admin.Operator) error {
	return c.topicPermissions(o).alter(func() error { return o.DeleteTopicPermissions(c.path("vhost"), c.path("user"), nil) })
}

func deleteTopicPermission(c *Call, o admin.Operator) error {
	return c.topicPermissions(o).alter(func() error {
		return o.DeleteTopicPermissions(c.path("vhost"), c.path("user"), new(c.exchange("exchange")))
	})
}
