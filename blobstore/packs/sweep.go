package packs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// Ticks between listings of the store, which find what the hints have missed.
	localSurveyTicks  = 10
	sharedSurveyTicks = 300
	// A write that was given up can reach the store after the listing that looks for it. So a listing
	// that was asked for is followed by more: after this many ticks, and then twice as many each time.
	followUpTicks = 4
	// However often a listing is asked for, it waits this many ticks, and so many times its cost.
	surveyGapTicks  = 2
	surveyGapFactor = 4
	// restFactor keeps a recurring scan to a small share of the time, however much there is to scan.
	restFactor = 50
	// hintFlood is a number of hints that suggests that others were lost.
	hintFlood     = 1024
	sharedDeletes = 8
)

// A scanMeter says what a recurring scan costs. One slow scan may only have waited out an outage,
// so it takes two in a row to show that there is much to scan.
type scanMeter struct{ last time.Duration }

// cost is called at the end of each scan.
func (m *scanMeter) cost(began time.Time) time.Duration {
	before := m.last
	m.last = time.Since(began)
	return min(before, m.last)
}

// A sweeper deletes the packs that checkpointed state has retired.
type sweeper struct {
	m         *Manager
	surveyNow atomic.Bool

	// These belong to run's goroutine.
	suspects   map[claim.PackID]struct{} // perhaps stored, and not known to be live
	unfinished map[claim.PackID]struct{} // have left part of an object in a shared store
	deleted    map[claim.PackID]struct{} // in the last pass, whose proof may have overtaken their hints
	// A survey is due at nextSurvey, and may be brought forward as far as notBefore.
	nextSurvey, notBefore time.Time
	rest                  time.Duration // between surveys, unless they are slow
	meter                 scanMeter
	untidy                bool // the last survey could not discard what is unfinished

	mu    sync.Mutex
	fresh []claim.PackID // suspects from other goroutines
}

func newSweeper(m *Manager) *sweeper {
	return &sweeper{m: m, suspects: map[claim.PackID]struct{}{}, unfinished: map[claim.PackID]struct{}{}, deleted: map[claim.PackID]struct{}{}}
}

func (s *sweeper) suspect(id claim.PackID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fresh = append(s.fresh, id)
}

func (s *sweeper) surveySoon() { s.surveyNow.Store(true) }

func (s *sweeper) run() {
	m := s.m
	tick := time.NewTicker(m.cfg.Tick)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-m.cfg.Catalog.Checkpointed():
		case <-tick.C:
		case <-m.ctx.Done():
			return
		}
		err := s.pass()
		if err != nil && !failing && !errors.Is(err, ErrClosed) && m.ctx.Err() == nil {
			m.cfg.Logger.Warn("dead packs cannot be swept for now", "error", err)
		}
		failing = err != nil
		if failing {
			wakeup.Sleep(m.ctx, m.cfg.Tick)
		}
	}
}

func (s *sweeper) pass() error {
	m := s.m
	dropped := m.cfg.Catalog.DrainDropped()
	s.mu.Lock()
	fresh := s.fresh
	s.fresh = nil
	s.mu.Unlock()
	if m.cfg.Shared && m.leader() == nil {
		clear(s.suspects) // Lead asks for a survey
		return nil
	}
	for _, id := range dropped {
		if _, gone := s.deleted[id]; !gone {
			s.suspects[id] = struct{}{}
		}
	}
	clear(s.deleted)
	for _, id := range fresh {
		s.suspects[id] = struct{}{}
	}
	if len(dropped) >= hintFlood {
		s.surveySoon()
	}
	surveyErr := s.surveyIfDue()
	for ids := range slices.Chunk(slices.SortedFunc(maps.Keys(s.suspects), claim.PackID.Compare), catalogPage) {
		if err := s.judge(ids); err != nil {
			return err
		}
	}
	return surveyErr
}

// surveyIfDue also sets the time of the next survey.
func (s *sweeper) surveyIfDue() error {
	tick, began := s.m.cfg.Tick, time.Now()
	if began.Before(s.notBefore) {
		return nil
	}
	asked := s.surveyNow.Swap(false)
	if !asked && began.Before(s.nextSurvey) {
		return nil
	}
	if err := s.survey(); err != nil {
		s.surveySoon()
		s.notBefore = time.Now().Add(surveyGapTicks * tick)
		return err
	}
	routine := localSurveyTicks * tick
	if s.m.cfg.Shared {
		routine = sharedSurveyTicks * tick
	}
	if asked {
		s.rest = 0
	}
	s.rest = min(max(2*s.rest, followUpTicks*tick), routine)
	cost := s.meter.cost(began)
	s.notBefore = time.Now().Add(max(surveyGapTicks*tick, surveyGapFactor*cost))
	s.nextSurvey = time.Now().Add(max(s.rest, restFactor*cost))
	return nil
}

// survey suspects every stored pack, and discards abandoned writes.
func (s *sweeper) survey() error {
	m := s.m
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	stalled := time.AfterFunc(m.cfg.Patience, cancel)
	defer stalled.Stop()

	prefix := Prefix(m.cfg.ClusterID)
	for object, err := range m.cfg.Store.List(ctx, prefix) {
		if err != nil {
			return err
		}
		stalled.Reset(m.cfg.Patience)
		if id, ok := ParseName(m.cfg.ClusterID, object.Name); ok {
			s.suspects[id] = struct{}{}
		}
	}
	clear(s.unfinished)
	err := m.cfg.Store.Tidy(ctx, prefix, func(name string) bool {
		stalled.Reset(m.cfg.Patience)
		return s.abandoned(name)
	})
	// A store that lists but never tidies lacks a permission, and must not be listed again at once for that.
	again := s.untidy
	s.untidy = err != nil
	if s.untidy && again {
		m.cfg.Logger.Warn("unfinished uploads cannot be discarded from the blob store", "error", err)
		return nil
	}
	return err
}

// abandoned reports whether an unfinished object will never be committed.
func (s *sweeper) abandoned(name string) bool {
	m := s.m
	id, ok := ParseName(m.cfg.ClusterID, name)
	if !ok || m.isIncoming(id) {
		return false
	}
	if !m.cfg.Shared {
		return true
	}
	// Another node may be writing it, so this needs the same proof as a deletion.
	if retired, err := m.cfg.Catalog.Retired([]claim.PackID{id}); err == nil && len(retired) > 0 && s.mayDelete() == nil {
		return true
	}
	s.unfinished[id], s.suspects[id] = struct{}{}, struct{}{}
	return false
}

// judge deletes the suspects that are retired, and clears those that are live: a hint will bring
// them back. ids are in order.
func (s *sweeper) judge(ids []claim.PackID) error {
	m := s.m
	retired, err := m.cfg.Catalog.Retired(ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if _, isRetired := slices.BinarySearchFunc(retired, id, claim.PackID.Compare); isRetired {
			continue
		}
		if live, err := m.isLive(id); err != nil {
			return err
		} else if live {
			delete(s.suspects, id)
		}
	}

	if retired, err = s.unpinned(retired); err != nil || len(retired) == 0 {
		return err
	}
	if err := s.mayDelete(); err != nil {
		return err
	}
	errs := make([]error, len(retired))
	deletes, ctx := errgroup.WithContext(m.ctx)
	deletes.SetLimit(1)
	if m.cfg.Shared {
		deletes.SetLimit(sharedDeletes)
	}
	for i, id := range retired {
		deletes.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, m.cfg.Patience)
			defer cancel()
			m.pages.forget(id)
			m.clearDamage(id)
			errs[i] = m.cfg.Store.Delete(ctx, m.name(id))
			if errors.Is(errs[i], context.DeadlineExceeded) {
				return errs[i] // the rest would wait as long
			}
			return nil
		})
	}
	err = deletes.Wait()
	for i, id := range retired {
		if errs[i] != nil {
			err = errs[i]
			if m.cfg.Shared { // it may be half gone, and the next try would then find nothing
				s.surveySoon()
			}
			continue
		}
		delete(s.suspects, id)
		s.deleted[id] = struct{}{}
		if _, ok := s.unfinished[id]; ok {
			s.surveySoon()
		}
	}
	return err
}

func (s *sweeper) mayDelete() error {
	ctx, cancel := context.WithTimeout(s.m.ctx, s.m.cfg.Patience)
	defer cancel()
	return s.m.cfg.Fence.BeforeDelete(ctx)
}

// unpinned returns the packs that neither this node nor its leader pins. A leader whose own copy is
// missing or damaged reads a follower's.
func (s *sweeper) unpinned(ids []claim.PackID) (free []claim.PackID, err error) {
	m, needed := s.m, make([]bool, len(ids))
	if members := m.members(); len(ids) > 0 && members.Leader != "" && members.Leader != members.Self {
		if needed, err = m.links.to(m, members.Leader).askAbout(m.ctx, neededPath, ids); err != nil {
			return nil, fmt.Errorf("ask the leader which it still reads: %w", err)
		}
	}
	for i, id := range ids {
		if !needed[i] && m.count(m.pins, id, 0)+m.count(m.pins, everyPack, 0) == 0 {
			free = append(free, id)
		}
	}
	return free, nil
}
