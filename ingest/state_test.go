package ingest_test

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/internal/frame"
)

// shuffled has a window of about half of numbers(5, 100).
var shuffled = ingest.Options{BatchSize: 8, Shuffle: true, Seed: 7, Window: 4 << 10}

// stopped returns the states of ranks that have received so many batches of an epoch.
func stopped(t tb, src ingest.Source[int], o ingest.Options, epoch int, batches ...int) (states []ingest.State) {
	t.Helper()
	o.Ranks = len(batches)
	for rank, n := range batches {
		o.Rank = rank
		loader := numberLoader(src, o)
		take(t, loader, epoch, n)
		states = append(states, loader.State())
	}
	return states
}

// A checkpoint is what testdata/state-v1.json holds.
type checkpoint struct {
	State     ingest.State
	Remaining [][]int
}

// The state is of one rank, in mid-window, after a change from two. It pins the
// order that a seed gives as well as the encoding: neither may change in version 1.
func TestAVersion1StateResumesWithTheSameBatches(t *testing.T) {
	var saved checkpoint
	check(json.Unmarshal(must(os.ReadFile("testdata/state-v1.json")), &saved))
	o := shuffled
	o.Resume = []ingest.State{saved.State}
	if s := saved.State; s.Epoch() != 3 || s.Rank() != 0 || s.Batches() != 12 {
		t.Errorf("the state is of rank %d after %d batches of epoch %d", s.Rank(), s.Batches(), s.Epoch())
	}
	if got := take(t, numberLoader(numbers(5, 100), o), 3, all); len(got) == 0 || !reflect.DeepEqual(got, saved.Remaining) {
		t.Errorf("got %v, want %v", got, saved.Remaining)
	}
}

func stateFormat(version byte) frame.Format {
	return frame.Format{Magic: [4]byte{'m', 'r', 'l', 's'}, Version: version, Limit: 1 << 20}
}

func TestAStateThatIsNewerOrDamagedIsRefused(t *testing.T) {
	good := must(stopped(t, numbers(5, 100), shuffled, 0, 9)[0].MarshalBinary())
	var s ingest.State
	mentions(t, s.UnmarshalBinary(must(stateFormat(2).Append(nil, 0, good[frame.HeaderSize:]))), "newer version")
	mentions(t, json.Unmarshal([]byte(`"not base64!"`), &s), "reading state")
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 1
		mentions(t, s.UnmarshalBinary(flipped), "damaged")
		mentions(t, s.UnmarshalBinary(good[:i]), "reading state")
	}
}

func TestAStateSurvivesGobAndAnEditor(t *testing.T) {
	state := stopped(t, numbers(5, 100), shuffled, 0, 9)[0]
	var file bytes.Buffer
	var viaGob, viaText ingest.State
	check(gob.NewEncoder(&file).Encode(state))
	check(gob.NewDecoder(&file).Decode(&viaGob))
	check(viaText.UnmarshalText(append(must(state.MarshalText()), "\r\n"...)))
	for _, back := range []ingest.State{viaGob, viaText} {
		if !bytes.Equal(must(back.MarshalBinary()), must(state.MarshalBinary())) {
			t.Errorf("got %v, want %v", back, state)
		}
	}
}

func TestAStateStaysSmall(t *testing.T) {
	for _, src := range []counting{{parts: 100_000, records: 1}, {parts: 1000, records: 1e9}} {
		loader := must(ingest.NewLoader(src, ingest.Slices[int64](), ingest.Options{BatchSize: 10_000, Shuffle: true, Window: 1 << 20}))
		take(t, loader, 0, 9)
		if size := len(must(loader.State().MarshalBinary())); size > 4<<10 {
			t.Errorf("%+v: %d bytes", src, size)
		}
	}
}

// relisted is a source whose listing has been edited.
type relisted struct {
	ingest.Source[int]
	parts []ingest.Part
}

func (r relisted) Parts() []ingest.Part { return r.parts }

func relist(src ingest.Source[int], edit func(last *ingest.Part)) ingest.Source[int] {
	parts := slices.Clone(src.Parts())
	edit(&parts[len(parts)-1])
	return relisted{src, parts}
}

func TestAStateIsRefusedForAChangedDataset(t *testing.T) {
	src, o := numbers(5, 100), shuffled
	o.Resume = stopped(t, src, o, 0, 9)
	for change, changed := range map[string]ingest.Source[int]{
		"a part more": numbers(6, 100),
		"records":     relist(src, func(p *ingest.Part) { p.Records++ }),
		"bytes":       relist(src, func(p *ingest.Part) { p.Bytes++ }),
		"name":        relist(src, func(p *ingest.Part) { p.Name += "x" }),
		"version":     relist(src, func(p *ingest.Part) { p.Version = "2" }),
	} {
		if _, err := ingest.NewLoader(changed, ingest.Slices[int](), o); !errors.Is(err, ingest.ErrChanged) {
			t.Errorf("%s: got %v", change, err)
		}
	}
}

func TestStatesThatDoNotFitSayWhy(t *testing.T) {
	src := numbers(5, 100)
	two, three := stopped(t, src, shuffled, 0, 3, 4), stopped(t, src, shuffled, 0, 1, 1, 1)
	later := stopped(t, src, shuffled, 1, 3, 4)
	for want, edit := range map[string]func(*ingest.Options){
		"Options.Seed is 8, but the state was saved with 7": func(o *ingest.Options) { o.Seed++ },
		"Options.Shuffle is false":                          func(o *ingest.Options) { o.Shuffle = false },
		"Options.Window is 8192":                            func(o *ingest.Options) { o.Window *= 2 },
		"the state of rank 1 of 2 is missing":               func(o *ingest.Options) { o.Resume = two[:1] },
		"the state of rank 0 is missing":                    func(o *ingest.Options) { o.Ranks, o.Resume = 2, two[1:] },
		"two states of rank 1":                              func(o *ingest.Options) { o.Resume = []ingest.State{two[1], two[1]} },
		"from different runs":                               func(o *ingest.Options) { o.Resume = []ingest.State{two[0], three[1]} },
		"rank 0 is in epoch 0 and rank 1 in epoch 1":        func(o *ingest.Options) { o.Resume = []ingest.State{two[0], later[1]} },
	} {
		o := shuffled
		o.Resume = two
		edit(&o)
		_, err := ingest.NewLoader(src, ingest.Slices[int](), o)
		mentions(t, err, "cannot resume", want)
	}
}

func TestAResumedLoaderPassesOverEarlierEpochs(t *testing.T) {
	o := shuffled
	o.Resume = stopped(t, numbers(5, 16), o, 2, 4)
	loader := numberLoader(numbers(5, 16), o)
	var got []string
	for epoch := range 4 {
		got = append(got, fmt.Sprint(len(take(t, loader, epoch, all)), " then ", loader.State().Epoch()))
	}
	if want := []string{"0 then 2", "0 then 2", "6 then 3", "10 then 4"}; !slices.Equal(got, want) {
		t.Errorf("the batches and the state's epoch were %q, want %q", got, want)
	}
}

// A state that passes its checksum but makes no sense gives an error or some
// batches, and never a panic or an epoch without end.
func FuzzState(f *testing.F) {
	src := numbers(5, 100).Uncounted()
	first := stopped(f, src, shuffled, 0, 3, 20)
	again := shuffled
	again.Resume = first
	for _, state := range slices.Concat(first, stopped(f, src, shuffled, 0, 30), stopped(f, src, again, 0, 5)) {
		f.Add(must(state.MarshalBinary())[frame.HeaderSize:], uint8(0))
	}
	f.Fuzz(func(t *testing.T, payload []byte, ranks uint8) {
		var state ingest.State
		if state.UnmarshalBinary(must(stateFormat(1).Append(nil, 0, payload))) != nil {
			return
		}
		o := shuffled
		o.Ranks, o.Resume = 1+int(ranks%3), []ingest.State{state}
		loader, err := ingest.NewLoader(src, ingest.Slices[int](), o)
		if err != nil {
			return
		}
		for _, err := range loader.Epoch(t.Context(), state.Epoch()) {
			if err != nil && strings.Contains(err.Error(), "panic") || loader.Stats().Batches > 1<<18 {
				t.Fatalf("after %d batches: %v", loader.Stats().Batches, err)
			}
		}
	})
}
