package client

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/cloakroom-mq/cloakroom/internal/rest"
)

// A stream is a user's reader, shared by the copies of one Data.
type stream struct {
	mu     sync.Mutex // held while source is in use
	source io.Reader
	seeker io.ReadSeeker // source, if it can go back to start
	start  int64
	spent  bool    // source cannot seek, and has been read
	result Data    // what it became then, unless that failed
	upload *upload // behind result, if a send has made one
	once   bool    // only one call has the stream
}

func newStream(r io.Reader) *stream {
	s := &stream{source: r}
	s.seeker, s.start = rest.Seekable(r)
	return s
}

// consume gives convert the whole stream, or returns what an earlier call made of it.
func (s *stream) consume(purpose uploadPurpose, convert func(io.Reader) (Data, error)) (_ Data, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if u := s.upload; u != nil && !purpose.share(u) {
		s.upload, s.result = nil, Data{}
		if u.copy != nil {
			defer u.closeCopy()
			s.source, s.spent = u.copy, false
		}
	}
	switch {
	case s.seeker != nil:
		if _, err := s.seeker.Seek(s.start, io.SeekStart); err != nil {
			return Data{}, err
		}
		return convert(s.source)
	case !s.spent:
		s.spent = true
		s.result, err = convert(s.source)
	case !s.result.HasValue():
		err = invalid("an earlier attempt read from the stream, and it cannot seek back")
	}
	return s.result, err
}

// open reads a stream that has not come through a broker, as in a handler's unit test.
func (s *stream) open(ctx context.Context) (io.ReadSeekCloser, error) {
	if s.seeker != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		end, err := s.seeker.Seek(0, io.SeekEnd)
		if err != nil {
			return nil, err
		}
		return nopCloser{io.NewSectionReader(s, s.start, end-s.start)}, nil
	}
	d, err := s.consume(uploadPurpose{}, func(r io.Reader) (Data, error) {
		content, err := io.ReadAll(io.LimitReader(r, maxInMemory+1))
		if err != nil {
			return Data{}, err
		}
		if len(content) > maxInMemory {
			return Data{}, errTooLargeForMemory()
		}
		return Bytes(content), nil
	})
	if err != nil {
		return nil, err
	}
	return d.Open(ctx)
}

// ReadAt lets several readers share the seeker.
func (s *stream) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.seeker.Seek(offset, io.SeekStart); err != nil {
		return 0, err
	}
	n, err := io.ReadFull(s.seeker, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}
