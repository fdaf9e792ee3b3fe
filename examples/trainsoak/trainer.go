package main

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"os"
	"strconv"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/soak"
)

var train = cluster.NewTask("train", asMember(runTrainer))

// A feed is a loader, in this process or another.
type feed interface {
	Epoch(ctx context.Context, epoch int) iter.Seq2[ingest.Batch[*vision.Batch], error]
	State() ingest.State
	Stats() ingest.Stats
}

// A checkpoint takes a trainer through a restart of its group. The soak has its journal.
type checkpoint struct {
	Resume  []ingest.State
	Outcome outcome
	Done    bool
}

const checkpointName, checkpointEvery = "checkpoint", 5 * time.Second

type trainer struct {
	*member
	checkpoint
	saved time.Time
	data  *dataset.Dataset // nil if a loader has it
	feed  feed
	leak  leak
}

func runTrainer(ctx context.Context, m *member) (_ outcome, err error) {
	t := &trainer{member: m, leak: leak{kind: m.Leak, dir: m.scratch}}
	if err := t.load(); err != nil {
		return outcome{}, err
	}
	if t.Loaders == 0 {
		if t.data, err = dataset.Open(ctx, t.Data); err != nil {
			return outcome{}, err
		}
		defer t.data.Close()
	}
	if t.agent != nil {
		if _, err := t.agent.Await(ctx); err != nil {
			return outcome{}, err
		}
	}
	if t.Done {
		return t.Outcome, nil
	}
	t.opts.Iterations = t.Epochs
	report, err := judged(soak.Run(ctx, t.epoch, t.opts))
	if err != nil {
		return outcome{}, err
	}
	t.Outcome.Report, t.Done = report, true
	return t.Outcome, t.save()
}

// epoch is one iteration of the soak.
func (t *trainer) epoch(ctx context.Context, epoch int) (err error) {
	if t.feed == nil {
		if epoch == 0 && len(t.Resume) > 0 && t.Resume[0].Epoch() > 0 {
			t.checkpoint = checkpoint{} // the soak is starting over, and so must the data
		}
		if t.feed, err = t.open(ctx); err != nil {
			return err
		}
	}
	for batch, err := range t.feed.Epoch(ctx, epoch) {
		if err != nil {
			return errors.Join(err, t.save())
		}
		// A model would take its step here, on batch.Data.Pixels and batch.Data.Labels.
		t.Outcome.Images += int64(batch.Len)
		batch.Release()
		if time.Since(t.saved) > checkpointEvery {
			if err := t.save(); err != nil {
				return err
			}
		}
	}
	t.Outcome.Last = t.feed.Stats()
	if t.Rank == 0 {
		_ = os.WriteFile(t.work(progressName), []byte(strconv.Itoa(epoch+1)), 0o666) // only for the driver's line of progress
	}
	return errors.Join(t.leak.drip(), t.save())
}

func (t *trainer) open(ctx context.Context) (feed, error) {
	if t.data != nil {
		loader, err := t.newLoader(t.data, t.Rank)
		if err != nil {
			return nil, err
		}
		return loader, loader.Resume(t.Resume...)
	}
	loaders, err := t.Peers(ctx, loaderRole)
	if err != nil {
		return nil, err
	}
	secret, err := t.Secret()
	if err != nil {
		return nil, err
	}
	return remote.Dial[*vision.Batch](ctx, loaders[t.Rank%t.Loaders].Address, secret, remote.Options{Rank: t.Rank, Resume: t.Resume})
}

func (t *trainer) load() error {
	data, err := t.Load(checkpointName)
	if data == nil {
		return err
	}
	return json.Unmarshal(data, &t.checkpoint)
}

func (t *trainer) save() error {
	if t.feed != nil {
		t.Resume = []ingest.State{t.feed.State()}
	}
	t.saved = time.Now()
	data, err := json.Marshal(t.checkpoint)
	if err != nil {
		return err
	}
	return t.Save(checkpointName, data)
}
