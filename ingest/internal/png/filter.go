package png

// unfilter turns differences into samples. Both rows start with a pixel of step bytes, all zero.
func unfilter(filter byte, row, above []byte, step int) error {
	out := row[step:]
	left, up, corner := row[:len(out)], above[step:][:len(out)], above[:len(out)]
	switch filter {
	case 0:
	case 1:
		for i := range out {
			out[i] += left[i]
		}
	case 2:
		for i := range out {
			out[i] += up[i]
		}
	case 3:
		for i := range out {
			out[i] += byte((int(left[i]) + int(up[i])) >> 1)
		}
	case 4:
		for i := range out {
			out[i] += byte(paeth(int(left[i]), int(up[i]), int(corner[i])))
		}
	default:
		return damaged("a row has the filter %d", filter)
	}
	return nil
}

// paeth returns whichever of a, b and c is nearest to a+b-c, and the earlier in a tie.
// In a photo that is a toss-up, so it is put in a way that compiles to no branch.
func paeth(a, b, c int) int {
	low, high, pivot := min(a, b), max(a, b), 3*c-a-b
	if pivot >= high {
		c = low
	}
	if pivot <= low {
		c = high
	}
	return c
}
