package profiletest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func ExampleRecorder() {
	recorder := new(profiletest.Recorder)
	recorder.SetFaults(profiletest.Faults{Content: []byte{}})

	_, err := profile.Record(context.Background(), profiletest.NewDir(), "q1", func(context.Context) error { return nil }, recorder)
	fmt.Println(err)
	// Output: profile: capture "q1": worker 0: cpu.pprof: profile is empty
}

func TestHarnessSurvivesALostWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		fleet := profiletest.NewFleet(t, 4)
		session, err := profile.Open(ctx, fleet.Dir, profile.Options{Workers: 4})
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()

		capture, err := session.Capture(ctx, "q1", func(context.Context) error {
			fleet.Kill(2)
			return nil
		})
		if !errors.Is(err, profile.ErrLost) || len(capture.Files) != 3 {
			t.Error(err)
		}
	})
}

func TestFakeRecorderPassesTheSuite(t *testing.T) {
	recorder := new(profiletest.Recorder)
	recorder.Spend("before", time.Hour)
	for i, c := range profiletest.TestRecorder(t, recorder, func(i int) { recorder.Spend("work", time.Duration(i+1)) }) {
		if s, err := c.Summary(recorder.Kind()); err != nil || s.Total != int64(i+1) {
			t.Errorf("capture %d: %+v, %v", i, s, err)
		}
	}
}
