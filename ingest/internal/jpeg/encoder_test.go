package jpeg_test

import (
	"image"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// A sample is a sequential file made from random coefficients, in shapes that no
// common encoder writes, together with the samples that they stand for.
type sample struct {
	rng         *rand.Rand
	size        image.Point
	sampling    []image.Point
	interleaved bool
	interval    int
	// density is the chance that an AC coefficient is not zero.
	density float64

	file   []byte
	planes []*image.Gray

	pending uint64 // bits not yet written
	count   int
}

// zigzag lists the natural index of each coefficient, from figure A.6 of T.81.
var zigzag = [64]int{
	0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5, 12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7, 14, 21, 28,
	35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
}

func randomSample(seed uint64) *sample {
	rng := rand.New(rand.NewPCG(seed, 1))
	limit := []int{20, 100, 300}[rng.IntN(3)]
	s := &sample{
		rng: rng, size: image.Pt(1+rng.IntN(limit), 1+rng.IntN(limit)), interleaved: rng.IntN(4) > 0,
		interval: []int{0, 0, 0, 1, 7, 100}[rng.IntN(6)], density: []float64{0, 0.03, 0.3, 1}[rng.IntN(4)],
	}
	components := []int{1, 3, 3, 4}[rng.IntN(4)]
	for blocks := 11; blocks > 10; {
		s.sampling, blocks = nil, 0
		for range components {
			factors := image.Pt([]int{1, 1, 1, 2, 2, 3, 4}[rng.IntN(7)], []int{1, 1, 1, 2, 2, 3, 4}[rng.IntN(7)])
			s.sampling, blocks = append(s.sampling, factors), blocks+factors.X*factors.Y
		}
	}
	s.encode()
	return s
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (s *sample) maxSampling() (m image.Point) {
	for _, f := range s.sampling {
		m = image.Pt(max(m.X, f.X), max(m.Y, f.Y))
	}
	return m
}

func (s *sample) segment(marker byte, body ...byte) {
	s.file = append(append(s.file, 0xff, marker, byte((len(body)+2)>>8), byte(len(body)+2)), body...)
}

func (s *sample) encode() {
	s.file = []byte{0xff, 0xd8}
	var quant [64]byte
	for k := range quant {
		quant[k] = byte(1 + s.rng.IntN(3))
	}
	quant[0] = 1
	s.segment(0xdb, append([]byte{0}, quant[:]...)...)
	frame := []byte{8, byte(s.size.Y >> 8), byte(s.size.Y), byte(s.size.X >> 8), byte(s.size.X), byte(len(s.sampling))}
	most := s.maxSampling()
	var all []int
	for i, f := range s.sampling {
		frame, all = append(frame, byte(i+1), byte(f.X<<4|f.Y), 0), append(all, i)
		s.planes = append(s.planes, image.NewGray(image.Rect(0, 0, ceilDiv(s.size.X*f.X, most.X), ceilDiv(s.size.Y*f.Y, most.Y))))
	}
	s.segment(0xc1, frame...)
	s.segment(0xdd, 0, byte(s.interval))
	if s.interleaved {
		s.scan(all, &quant)
	} else {
		for _, i := range s.rng.Perm(len(all)) {
			s.scan([]int{i}, &quant)
		}
	}
	s.file = append(s.file, 0xff, 0xd9)
}

type huffmanCode struct{ bits, length int }

// table writes a Huffman table with codes of random lengths, up to the longest.
func (s *sample) table(id byte, symbols []byte) map[byte]huffmanCode {
	s.rng.Shuffle(len(symbols), func(i, j int) { symbols[i], symbols[j] = symbols[j], symbols[i] })
	if s.rng.IntN(2) == 0 { // as real tables do, give small values short codes
		slices.SortStableFunc(symbols, func(a, b byte) int { return int(a>>4+a&15) - int(b>>4+b&15) })
	}
	codes, counts := map[byte]huffmanCode{}, make([]byte, 16)
	next, length := 0, 1
	for i, symbol := range symbols {
		// Go longer at random, or when the rest would not fit.
		for length < 16 && (s.rng.IntN(4) == 0 || (1<<length-next-1)<<(16-length) <= len(symbols)-i) {
			next, length = next<<1, length+1
		}
		codes[symbol] = huffmanCode{next, length}
		counts[length-1]++
		next++
	}
	s.segment(0xc4, slices.Concat([]byte{id}, counts, symbols)...)
	return codes
}

func (s *sample) scan(components []int, quant *[64]byte) {
	dcSymbols, acSymbols := []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, []byte{0, 0xf0}
	for symbol := range 16 * 10 {
		acSymbols = append(acSymbols, byte(symbol/10<<4|(symbol%10+1)))
	}
	var dc, ac []map[byte]huffmanCode
	for id := range byte(1 + s.rng.IntN(4)) {
		dc, ac = append(dc, s.table(id, dcSymbols)), append(ac, s.table(0x10|id, acSymbols))
	}
	header, tables := []byte{byte(len(components))}, map[int][2]int{}
	for _, i := range components {
		tables[i] = [2]int{s.rng.IntN(len(dc)), s.rng.IntN(len(ac))}
		header = append(header, byte(i+1), byte(tables[i][0]<<4|tables[i][1]))
	}
	s.segment(0xda, append(header, 0, 63, 0)...)

	mcu := s.maxSampling().Mul(8)
	across, down := ceilDiv(s.size.X, mcu.X), ceilDiv(s.size.Y, mcu.Y)
	if len(components) == 1 {
		size := s.planes[components[0]].Rect.Size()
		across, down = ceilDiv(size.X, 8), ceilDiv(size.Y, 8)
	}
	var predictors [4]int
	for n := range across * down {
		if s.interval > 0 && n > 0 && n%s.interval == 0 {
			s.flush()
			s.file, predictors = append(s.file, 0xff, 0xd0|byte(n/s.interval-1)&7), [4]int{}
		}
		for _, i := range components {
			per := s.sampling[i]
			if len(components) == 1 {
				per = image.Pt(1, 1)
			}
			for b := range per.X * per.Y {
				coefs := s.randomBlock()
				s.writeBlock(&coefs, &predictors[i], dc[tables[i][0]], ac[tables[i][1]])
				paint(s.planes[i], image.Pt(n%across*per.X+b%per.X, n/across*per.Y+b/per.X).Mul(8), &coefs, quant)
			}
		}
	}
	s.flush()
}

func (s *sample) randomBlock() (coefs [64]int) {
	coefs[0] = s.rng.IntN(2000) - 1000
	for k := 1; k < 64; k++ {
		if s.rng.Float64() < s.density {
			coefs[k] = int(s.rng.NormFloat64() * 4)
		}
	}
	if s.rng.IntN(8) == 0 {
		coefs[1+s.rng.IntN(63)] = s.rng.IntN(1200) - 600
	}
	return coefs
}

func (s *sample) writeBlock(coefs *[64]int, predictor *int, dc, ac map[byte]huffmanCode) {
	symbol := func(table map[byte]huffmanCode, run, value int) {
		size := bits.Len(uint(max(value, -value)))
		if value < 0 {
			value += 1<<size - 1
		}
		code := table[byte(run<<4|size)]
		s.write(code.bits<<size|value, code.length+size)
	}
	symbol(dc, 0, coefs[0]-*predictor)
	*predictor = coefs[0]
	run := 0
	for _, value := range coefs[1:] {
		if value == 0 {
			run++
			continue
		}
		for ; run > 15; run -= 16 {
			symbol(ac, 15, 0)
		}
		symbol(ac, run, value)
		run = 0
	}
	if run > 0 {
		symbol(ac, 0, 0)
	}
}

func (s *sample) write(value, n int) {
	s.pending, s.count = s.pending<<n|uint64(value), s.count+n
	for ; s.count >= 8; s.count -= 8 {
		b := byte(s.pending >> (s.count - 8))
		if s.file = append(s.file, b); b == 0xff {
			s.file = append(s.file, 0)
		}
	}
}

func (s *sample) flush() { s.write(1<<(-s.count&7)-1, -s.count&7) }

var cosines = func() (c [8][8]float64) {
	for u := range 8 {
		for x := range 8 {
			if c[u][x] = math.Cos(float64((2*x+1)*u)*math.Pi/16) / 2; u == 0 {
				c[u][x] /= math.Sqrt2
			}
		}
	}
	return c
}()

// paint draws a block by the definition of the IDCT (A.3.3 of T.81).
func paint(plane *image.Gray, at image.Point, coefs *[64]int, quant *[64]byte) {
	var rows [8][8]float64
	for k, c := range coefs {
		for x := range 8 {
			rows[zigzag[k]/8][x] += float64(c*int(quant[k])) * cosines[zigzag[k]%8][x]
		}
	}
	for i := range 64 {
		sum := 128.5
		for v := range 8 {
			sum += rows[v][i%8] * cosines[v][i/8]
		}
		if p := at.Add(image.Pt(i%8, i/8)); p.In(plane.Rect) {
			plane.Pix[plane.PixOffset(p.X, p.Y)] = byte(min(max(sum, 0), 255))
		}
	}
}
