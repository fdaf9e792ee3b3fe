package seconds_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

func TestSecondsAreRoundedAndBounded(t *testing.T) {
	for s, want := range map[float64]time.Duration{
		0.3: 300 * time.Millisecond, -1.5: -1500 * time.Millisecond, 0.9999999996: time.Second,
		math.Inf(1): 9e18, -1e300: -9e18,
	} {
		if got := seconds.ToDuration(s); got != want {
			t.Errorf("%v s became %v, want %v", s, got, want)
		}
	}
}

func TestWhatIsReadAndWrittenAgainStaysTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		d := seconds.Duration(random.Int64N(9e18) >> random.IntN(63))
		var read seconds.Duration
		first, _ := json.Marshal(d)
		err := json.Unmarshal(first, &read)
		second, _ := json.Marshal(read)
		// Beyond 97 days a float cannot tell every nanosecond from the next.
		if err != nil || string(first) != string(second) || read != d && time.Duration(d) < 97*24*time.Hour {
			t.Fatalf("%d ns became %s, %d ns and %s: %v", d, first, read, second, err)
		}
	}
}
