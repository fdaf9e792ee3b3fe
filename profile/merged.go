package profile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pprof "github.com/google/pprof/profile"

	"github.com/millrace/millrace/internal/panics"
)

// workerLabel is the pprof label that holds a sample's worker.
const workerLabel = "worker"

// mergeAll writes a merged file for each pprof kind. A file that is no profile,
// or does not match those before it, is discarded.
func (c *Capture) mergeAll() (err error) {
	var kinds []string
	for _, f := range c.Files {
		if strings.HasSuffix(f.Kind, ".pprof") && !slices.Contains(kinds, f.Kind) {
			kinds = append(kinds, f.Kind)
		}
	}
	slices.Sort(kinds)
	for _, kind := range kinds {
		if mergeErr := panics.Call(func() error { return c.merge(kind) }); mergeErr != nil {
			err = errors.Join(err, fmt.Errorf("merging %s: %w", kind, mergeErr))
		}
	}
	return err
}

func (c *Capture) merge(kind string) error {
	var m merger
	c.discard(func(f File) error {
		if f.Kind != kind {
			return nil
		}
		p, err := c.parse(f.Name())
		if err != nil {
			return err
		}
		p.SetLabel(workerLabel, []string{strconv.Itoa(f.Worker)})
		return m.add(p)
	})
	if len(m.parts) == 0 {
		return nil
	}
	merged, err := m.result()
	if err != nil {
		return err
	}
	file, err := newDraft(c.files, c.folder, mergedName(kind))
	if err != nil {
		return err
	}
	if _, err = file.finish(merged.Write(file)); err == nil {
		c.Merged = append(c.Merged, kind)
	}
	return err
}

func (c *Capture) parse(name string) (*pprof.Profile, error) {
	data, err := c.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return pprof.ParseData(data)
}

// A merger adds profiles together. It does so as they come, so that functions
// and locations are held once and not for every worker, and at intervals that
// grow with the total, so that the time stays linear.
type merger struct {
	parts   []*pprof.Profile // the first may be a sum
	pending int              // samples in the rest
}

func (m *merger) add(p *pprof.Profile) error {
	if len(m.parts) > 0 && !sameUnits(m.parts[0], p) {
		return errors.New("its sample types are not those of the other workers")
	}
	m.parts = append(m.parts, p)
	if m.pending += len(p.Sample); len(m.parts) < 32 || m.pending < len(m.parts[0].Sample) {
		return nil
	}
	sum, err := m.result()
	if err == nil {
		m.parts, m.pending = []*pprof.Profile{sum}, 0
	}
	return err
}

func (m *merger) result() (*pprof.Profile, error) {
	// Workers record side by side, so their durations do not add up.
	longest := int64(0)
	for _, p := range m.parts {
		longest = max(longest, p.DurationNanos)
	}
	sum, err := pprof.Merge(m.parts)
	if err == nil {
		sum.DurationNanos = longest
	}
	return sum, err
}

func sameUnits(a, b *pprof.Profile) bool {
	same := func(x, y *pprof.ValueType) bool { return x.Type == y.Type && x.Unit == y.Unit }
	return slices.EqualFunc(a.SampleType, b.SampleType, same) && same(a.PeriodType, b.PeriodType)
}
