// Package seconds converts between durations and the numbers of seconds that stored formats hold.
package seconds

import (
	"encoding/json"
	"math"
	"time"
)

// ToDuration rounds to a nanosecond, and stops at 285 years, short of overflow. Below that, the result's Seconds are
// exactly those of any duration that s came from, so a number that is read and written again stays the same.
func ToDuration(s float64) time.Duration {
	whole, fraction := math.Modf(max(-9e9, min(9e9, s)))
	return time.Duration(whole)*time.Second + time.Duration(math.Round(fraction*1e9))
}

// A Duration is one that JSON holds as a number of seconds.
type Duration time.Duration

// MarshalJSON implements [json.Marshaler].
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).Seconds()) }

// UnmarshalJSON implements [json.Unmarshaler].
func (d *Duration) UnmarshalJSON(data []byte) error {
	var s float64
	err := json.Unmarshal(data, &s)
	*d = Duration(ToDuration(s))
	return err
}

// IsZero lets omitzero leave out a pointer to zero.
func (d Duration) IsZero() bool { return d == 0 }
