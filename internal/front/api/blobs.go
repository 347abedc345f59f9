package api

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/blobstore/packs"
	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func uploadBlob(c *Call, s *admin.Session) error {
	var ttl time.Duration
	if text := c.query().Get("ttl"); text != "" {
		var err error
		if ttl, err = settings.ParseDuration(text); err != nil || ttl < time.Millisecond {
			c.invalid("ttl", text, "a duration of 1ms or more, with its unit, such as 90s or 2d")
		}
	}
	upload := s.Upload
	switch from := c.query().Get("ttl-from"); from {
	case "", "upload":
	case "message":
		upload = s.UploadForMessage
	default:
		c.invalid("ttl-from", from, "upload or message")
	}
	if c.malformed != nil {
		return c.malformed
	}
	id, size, err := upload(c.Request.Context(), c.Request.Body, c.Request.ContentLength, ttl)
	if err != nil {
		return err
	}
	c.Writer.Header().Set("Location", "/api/blobs/"+url.PathEscape(c.path("vhost"))+"/"+id.String())
	return Send(c, http.StatusCreated, view.Blob{Claim: id.String(), Size: size})
}

func adoptBlob(c *Call, s *admin.Session) error {
	id, err := claim.Parse(c.path("claim"))
	if err != nil {
		return invalid(err)
	}
	return c.put(s.UploadAs(c.Request.Context(), id, c.Request.Body, c.Request.ContentLength))
}

func withdrawBlob(c *Call, s *admin.Session) error {
	id, err := claim.Parse(c.path("claim"))
	if err != nil {
		return notFound("%v", err)
	}
	if err := s.Withdraw(id); err != nil {
		return err
	}
	c.Writer.WriteHeader(http.StatusNoContent)
	return nil
}

func downloadBlob(c *Call, s *admin.Session) error {
	id, err := claim.Parse(c.path("claim"))
	if err != nil {
		return notFound("%v", err)
	}
	blob, err := s.OpenBlob(id)
	if err != nil {
		return err
	}
	defer blob.Close()
	body, err := blob.Open(c.Request.Context())
	if err != nil {
		return unreadable(err)
	}
	defer body.Close()
	header := c.Writer.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Disposition", "attachment")
	header.Set("ETag", `"`+id.String()+`"`)
	// A block that fails its checksum ends the response short of its Content-Length.
	http.ServeContent(c.Writer, c.Request, "", time.Time{}, body)
	return nil
}

// unreadable tells a blob that is lost from a store that may yet answer.
func unreadable(err error) error {
	if errors.Is(err, packs.ErrDamaged) || errors.Is(err, packs.ErrMissing) {
		return err
	}
	return statusf(http.StatusServiceUnavailable, "the blob store did not give the body: %v", err)
}

func (s *Server) measureBlobs() (usage view.BlobUsage, err error) {
	const slice = 1000
	var after claim.PackID
	for {
		live, err := s.config.State.Packs(after, slice)
		for _, p := range live {
			usage.Packs++
			usage.Blobs += p.LiveBlobs
			usage.Bytes += p.LiveBytes
			usage.StoredBytes += p.Size
			after = p.ID
		}
		if len(live) < slice || err != nil {
			return usage, err
		}
	}
}

func (s *Server) blobUsage(c *Call) error {
	usage, err := s.measureBlobs()
	if err != nil {
		return err
	}
	return Send(c, http.StatusOK, usage)
}
