package bench

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	maxRounds   = 100
	maxDuration = time.Hour
)

// A Contender is a broker, with the client that drives it.
type Contender struct {
	Name   string
	Driver Driver
}

// A Comparison measures several contenders alike.
type Comparison struct {
	Contenders []Contender
	Rounds     int
	// Duration is how long each run sends.
	Duration time.Duration
	// Progress gets a line for each run.
	Progress func(format string, args ...any)
}

// A Result is one workload's figures, in the order of the contenders.
type Result struct {
	Workload string   `json:"workload"`
	Unit     Unit     `json:"unit"`
	Figures  []Figure `json:"figures"`
}

// A Figure is what one contender reached.
type Figure struct {
	Name   string    `json:"name"`
	Median float64   `json:"median"`
	Rounds []float64 `json:"rounds"`
}

// Check refuses a comparison that cannot be run.
func (c Comparison) Check() error {
	if c.Rounds < 1 || c.Rounds > maxRounds || c.Duration <= 0 || c.Duration > maxDuration {
		return fmt.Errorf("want 1 to %d rounds, each of more than no time and at most %v", maxRounds, maxDuration)
	}
	return nil
}

// Run takes the contenders in turn within each round, so that a change in the machine's load hits all alike.
func (c Comparison) Run(ctx context.Context, w Workload) (Result, error) {
	result := Result{w.Name, w.Unit, make([]Figure, len(c.Contenders))}
	for range c.Rounds {
		for i, contender := range c.Contenders {
			figure, err := w.measure(ctx, contender.Driver, c.Duration)
			if err != nil {
				return Result{}, fmt.Errorf("%s on %s: %w", w.Name, contender.Name, err)
			}
			c.Progress("%s on %s: %.1f %s", w.Name, contender.Name, figure, w.Unit)
			rounds := append(result.Figures[i].Rounds, figure)
			result.Figures[i] = Figure{contender.Name, slices.Sorted(slices.Values(rounds))[len(rounds)/2], rounds}
		}
	}
	return result, nil
}

// Heading returns the names of a table's columns.
func (c Comparison) Heading() []string {
	heading := []string{"WORKLOAD", "UNIT"}
	for _, contender := range c.Contenders {
		heading = append(heading, contender.Name)
	}
	return heading
}

// Row returns the medians. Each but the first has beside it how many times better the first is.
func (r Result) Row() []string {
	first := r.Figures[0].Median
	row := []string{r.Workload, string(r.Unit), fmt.Sprintf("%.1f", first)}
	for _, other := range r.Figures[1:] {
		lead := first / other.Median
		if r.Unit == Latency {
			lead = 1 / lead
		}
		row = append(row, fmt.Sprintf("%.1f (%.2fx)", other.Median, lead))
	}
	return row
}
