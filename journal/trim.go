package journal

// trimming is how a journal stands with its retention. It asks for a small slice, so that many journals
// can be trimmed in one entry of the log, and for larger ones while it falls behind.
type trimming struct {
	underWay bool
	// weight is what the trim under way, or else the next, may take.
	weight int
	// lostID and strippedID are the journal's before that trim.
	lostID, strippedID uint64
}

const (
	leastTrim, mostTrim = 16, 1024
	// Entries age out one by one. Waiting gatherMillis lets one trim take many.
	gatherMillis = 200
)

// enforceRetention sets no timer while a cursor holds the age limit back: its next move has the journal tended.
func (j *Journal) enforceRetention(c Conditions, effects []Effect) []Effect {
	stored := c.Stored
	at, ok := stored.NextTrim()
	if stored.EndsAt != 0 {
		at, ok = stored.EndsAt, true
	}
	due := ok && at <= c.Now || c.Retention != nil && (*c.Retention != stored.Retention || stored.EndsAt != 0)
	switch {
	case j.trim.underWay || stored.Prefix == 0:
	case due && c.MayTrim:
		j.trim = trimming{true, max(j.trim.weight, leastTrim), stored.LostID, stored.StrippedID}
		return append(effects, Effect{Kind: Trim, Weight: j.trim.weight})
	case due:
		return append(effects, Effect{Kind: AwaitTurn})
	case ok:
		return append(effects, Effect{Kind: WakeAt, At: max(at, c.Now+min(gatherMillis, stored.Retention.MaxAgeMillis))})
	}
	return effects
}

// Trimmed says that a Trim has been stored.
func (j *Journal) Trimmed(stored *Summary, now int64) {
	t := &j.trim
	t.underWay = false
	switch at, due := stored.NextTrim(); {
	case !due || at > now:
		t.weight /= 2
	case stored.LostID == t.lostID && stored.StrippedID == t.strippedID: // stuck on an entry that weighs more than a slice
		t.weight = min(2*t.weight, 16*mostTrim)
	default:
		t.weight = min(2*t.weight, max(mostTrim, t.weight/2))
	}
}

// Busy reports whether a Trim is under way.
func (j *Journal) Busy() bool { return j.trim.underWay }
