package api

import (
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func listGroups(c *Call, s *admin.Session) error {
	limit := c.number("limit", 20, 1, 1000)
	if c.malformed != nil {
		return c.malformed
	}
	groups, err := s.Groups(c.Request.Context(), c.path("queue"), limit)
	return sendOne(c, groups, err)
}

func (p *scrape) measureGroups(queues []view.Queue) {
	all := p.series("queue_groups", "Message groups that have messages.", "vhost", "queue")
	failing := p.series("queue_groups_failing", "Message groups whose first message has a failed attempt on record.", "vhost", "queue")
	for i := range queues {
		if q := &queues[i]; q.Groups != nil {
			all(float64(q.Groups.Count), q.VHost, q.Name)
			failing(float64(q.Groups.Failing), q.VHost, q.Name)
		}
	}
}
