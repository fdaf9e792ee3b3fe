package profile_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
	"github.com/millrace/millrace/soak"
)

// A soak that fails leaves the trace of its last seconds.
func ExampleFlight() {
	ctx, dir := context.Background(), profiletest.NewDir()
	end := make(chan struct{})
	defer close(end)
	leakyStep := func(context.Context, int) error {
		go func() { <-end }()
		return nil
	}

	flight, err := profile.StartFlight(profile.FlightOptions{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer flight.Close()
	_, err = soak.Run(ctx, leakyStep, soak.Options{Iterations: 60, OnFailure: func(error) {
		capture, err := flight.Dump(dir, "soak-failed")
		fmt.Println(capture.Files[0].Name(), err)
	}})

	fmt.Println(errors.Is(err, soak.ErrFailed))
	// Output:
	// worker-0.flight.trace <nil>
	// true
}

func TestOneFlightAtATime(t *testing.T) {
	flight, err := profile.StartFlight(profile.FlightOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer flight.Close()
	if _, err := profile.StartFlight(profile.FlightOptions{}); !errors.Is(err, profile.ErrBusy) {
		t.Errorf("a second flight recorder: %v", err)
	}
	profiletest.TestRecorder(t, flight.Recorder(), func(int) {})
	flight.Close()
	if c, err := flight.Dump(profiletest.NewDir(), "late"); err == nil || len(c.Files) > 0 {
		t.Errorf("a dump after Close: %v", err)
	}
}
