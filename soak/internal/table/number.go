package table

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

func missing(text string) bool {
	return slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "nan", "null", "none"}, strings.ToLower(text))
}

// parseNumbers reads a column, whose cells all use one decimal mark. A size such as "1.5 GiB" becomes bytes.
func parseNumbers(cells []cell, delimiter rune) ([]float64, error) {
	mark, err := decimalMark(cells, delimiter)
	if err != nil {
		return nil, err
	}
	group := map[string]string{".": ",", ",": "."}[mark]
	plain := strings.NewReplacer(group, "", mark, ".", " ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "", "−", "-", "%", "")
	numbers := make([]float64, len(cells))
	for i, c := range cells {
		if missing(c.text) {
			numbers[i] = math.NaN()
			continue
		}
		if shown := markOf(c.text); shown != "" && shown != mark {
			return nil, c.errorf("does not use %q as its decimal mark, as other rows do", mark)
		}
		text := plain.Replace(c.text)
		if numbers[i], err = strconv.ParseFloat(text, 64); err != nil {
			size, err := humanize.ParseBytes(text)
			if err != nil {
				return nil, c.errorf("is not a number")
			}
			numbers[i] = float64(size)
		}
	}
	return numbers, nil
}

// decimalMark finds the column's mark from any cell that shows it, or else from the delimiter.
func decimalMark(cells []cell, delimiter rune) (string, error) {
	for _, c := range cells {
		if mark := markOf(c.text); mark != "" {
			return mark, nil
		}
	}
	for _, c := range cells {
		if strings.Contains(c.text, ",") && delimiter != ',' || strings.Contains(c.text, ".") && delimiter == ';' {
			return "", c.errorf("may be a fraction or thousands: write numbers without separators, and with a decimal point in a comma-separated file")
		}
	}
	return ".", nil
}

// markOf returns the decimal mark that a number shows it uses, or "" if it does not, as "1,234" does not.
func markOf(text string) string {
	last := strings.LastIndexAny(text, ".,")
	if last < 0 {
		return ""
	}
	mark, other := text[last:last+1], map[byte]string{'.': ",", ',': "."}[text[last]]
	before, after := strings.TrimLeft(text[:last], "+-−"), text[last+1:]
	digits := len(after) - len(strings.TrimLeft(after, "0123456789"))
	switch {
	case strings.Contains(before, mark):
		return other
	case digits != 3, strings.Contains(before, other), len(before) > 3, before == "0", before == "", strings.ContainsAny(after, "eE"):
		return mark
	}
	return ""
}
