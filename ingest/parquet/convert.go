package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// integer returns value i of a column stored as INT32 or INT64.
func integer(t colfile.Type, col *colfile.Block, i int) int64 {
	if t.Physical == format.Int32 {
		return int64(int32(binary.LittleEndian.Uint32(col.Fixed[4*i:])))
	}
	return int64(binary.LittleEndian.Uint64(col.Fixed[8*i:]))
}

const (
	day             = 24 * time.Hour
	julianUnixEpoch = 2440588 // the Julian day of 1 January 1970
)

// instant returns value i of a column of dates or timestamps.
func instant(t colfile.Type, col *colfile.Block, i int) time.Time {
	switch {
	case t.Physical == format.Int96:
		// Spark works these out in microseconds, and lets them overflow on the way. Doing the same undoes that.
		nanos := int64(binary.LittleEndian.Uint64(col.Bytes[i]))
		days := int64(int32(binary.LittleEndian.Uint32(col.Bytes[i][8:]))) - julianUnixEpoch
		return time.UnixMicro(days*day.Microseconds() + nanos/1000).Add(time.Duration(nanos % 1000)).UTC()
	case t.Kind == colfile.Date:
		return time.Unix(integer(t, col, i)*int64(day/time.Second), 0).UTC()
	default:
		v, perSecond := integer(t, col, i), int64(time.Second/t.Unit)
		return time.Unix(v/perSecond, v%perSecond*int64(t.Unit)).UTC()
	}
}

// half widens an IEEE 754 float of two bytes.
func half(b []byte) float32 {
	bits := uint32(binary.LittleEndian.Uint16(b))
	sign, rest := bits>>15<<31, bits&0x7fff<<13
	if bits&0x7c00 == 0x7c00 { // infinite, or not a number
		return math.Float32frombits(sign | 0x7f800000 | rest)
	}
	// Multiplying corrects the exponent's bias, for subnormal numbers too.
	return math.Float32frombits(sign|rest) * 0x1p112
}

// maxDecimalBytes holds over a thousand digits. Printing a longer number takes more than linear time.
const maxDecimalBytes = 512

func decimalText(c cell) func(*colfile.Block, int) (string, error) {
	return func(col *colfile.Block, i int) (string, error) {
		var digits string
		switch {
		case c.Width() > 0:
			digits = strconv.FormatInt(integer(c.Type, col, i), 10)
		case len(col.Bytes[i]) > maxDecimalBytes:
			return "", fmt.Errorf("a decimal of %d bytes, where the limit is %d", len(col.Bytes[i]), maxDecimalBytes)
		default:
			digits = twosComplement(col.Bytes[i])
		}
		return scaled(digits, c.Scale), nil
	}
}

// twosComplement returns the digits of a big-endian signed integer.
func twosComplement(b []byte) string {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	if n.IsInt64() {
		return strconv.FormatInt(n.Int64(), 10) // several times quicker
	}
	return n.String()
}

// scaled puts a point before the last scale digits of an integer.
func scaled(integer string, scale int) string {
	if scale == 0 {
		return integer
	}
	digits := strings.TrimPrefix(integer, "-")
	sign := integer[:len(integer)-len(digits)]
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

func decimalFloat(c cell) func(*colfile.Block, int) (float64, error) {
	text := decimalText(c)
	return func(col *colfile.Block, i int) (float64, error) {
		s, err := text(col, i)
		if err != nil {
			return 0, err
		}
		return strconv.ParseFloat(s, 64)
	}
}
