package linker

import (
	"github.com/cloakroom-mq/cloakroom/internal/linkdef"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func (r *run) show() view.Link {
	shown := view.Link{
		ID: r.id(), Kind: r.kind, VHost: r.vhost, Name: r.name, Upstream: r.upstream, Title: r.title(), User: r.parameter.User,
		State: view.LinkPaused, Since: r.since.UnixMilli(),
	}
	shown.From, shown.To = r.ends()
	if r.overLimit {
		shown.State, shown.Reason = view.LinkFailed, errTooMany.Error()
	}
	if r.gauge == nil {
		return shown
	}
	now := r.gauge.Read()
	shown.Since, shown.Moved, shown.Failures, shown.Refused, shown.Refusal = now.Since.UnixMilli(), now.Moved, now.Failures, now.Refused, now.Refusal
	if now.From != "" {
		shown.From.URI, shown.To.URI = now.From, now.To
	}
	switch {
	case now.Blocked != "":
		shown.State, shown.Reason = view.LinkBlocked, now.Blocked
	case now.Running:
		shown.State = view.LinkRunning
	case now.Failure != "":
		shown.State, shown.Reason = view.LinkFailed, now.Failure
	default:
		shown.State = view.LinkStarting
	}
	return shown
}

func (p *plan) ends() (from, to view.LinkEnd) {
	from, to = endAt(p.sourceURIs()[0]), endAt(p.destinationURIs()[0])
	switch s := &p.shovel; p.kind {
	case view.LinkShovel:
		from.Queue, from.Exchange, from.Key = s.From.Queue, textOf(s.From.Exchange), textOf(s.From.Key)
		to.Queue, to.Exchange, to.Key = s.To.Queue, textOf(s.To.Exchange), textOf(s.To.Key)
	case view.LinkExchange:
		from.Exchange, to.Exchange = p.remote, p.name
	default:
		from.Queue, to.Queue = p.remote, p.name
	}
	if queue, own := p.sourceQueue(); own {
		from.WaitsIn = queue
	}
	return from, to
}

func endAt(uri linkdef.URI) view.LinkEnd {
	return view.LinkEnd{URI: uri.String(), Local: uri.IsLocal(), VHost: uri.VHost}
}
