package main

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A number is a flag that is whole and decimal, and may have an exponent.
type number int64

func (n *number) String() string { return strconv.FormatInt(int64(*n), 10) }

func (n *number) Set(text string) error {
	exact, ok := new(big.Rat).SetString(text)
	if !ok || !exact.IsInt() || !exact.Num().IsInt64() {
		return errors.New("want a whole number such as 1000000, 1_000_000 or 1e6")
	}
	*n = number(exact.Num().Int64())
	return nil
}

// A size is a flag in bytes.
type size int64

func (s *size) String() string { return humanize.IBytes(uint64(*s)) }

func (s *size) Set(text string) error {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n != 0 {
		return errors.New("it needs a unit, such as MiB")
	}
	if strings.Contains(text, ",") { // humanize would read 1,5GiB as 15GiB.
		return errors.New("write it without a comma, such as 1.5GiB")
	}
	bytes, err := humanize.ParseBytes(text)
	*s = size(min(bytes, math.MaxInt64))
	return err
}
