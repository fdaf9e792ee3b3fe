package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with package colour.
const crToR, cbToG, crToG, cbToB = 22970, -5638, -11700, 29032

// planesAt addresses sample x of each of three planes of n samples.
func planesAt(g gen, base, x, n reg.GPVirtual) [3]operand.Mem {
	p := g.GP64()
	g.LEAQ(at(base).Idx(x, 1), p)
	return [3]operand.Mem{at(p), at(p).Idx(n, 1), at(p).Idx(n, 2)}
}

func fromYCbCr(g gen) {
	g.function("fromYCbCrAVX2", "func(dst, planes []byte, n int)")
	dst, planes, n := g.base("dst"), g.base("planes"), g.arg("n")
	zero, middle := g.YMM(), g.vector(g.constant("middle", []uint8{128}))
	g.VPXOR(zero, zero, zero)
	factor := func(name string, v int16) operand.Mem { return g.constant(name, []int16{v}) }
	crR, cbG, crG, cbB := factor("crToR", crToR), factor("cbToG", cbToG), factor("crToG", crToG), factor("cbToB", cbToB)
	g.cover("chunk", n, 32, func(x reg.GPVirtual) {
		in := planesAt(g, planes, x, n)
		ys, cbs, crs := g.vector(in[0]), g.op(fixed(g.VPXOR), middle, in[1]), g.op(fixed(g.VPXOR), middle, in[2])
		var halves [2][3]reg.VecVirtual
		for i, unpack := range []func(...operand.Op){g.VPUNPCKLBW, g.VPUNPCKHBW} {
			// Under y goes 128, which the shift turns into the half for rounding.
			y, cb, cr := g.op(g.VPSRLW, g.op(unpack, middle, ys), operand.U8(2)), g.op(unpack, zero, cbs), g.op(unpack, zero, crs)
			green := g.op(g.VPADDW, g.op(g.VPMULHW, cb, cbG), g.op(g.VPMULHW, cr, crG))
			for c, term := range []reg.VecVirtual{g.op(g.VPMULHW, cr, crR), green, g.op(g.VPMULHW, cb, cbB)} {
				halves[i][c] = g.op(g.VPSRAW, g.op(g.VPADDW, y, term), operand.U8(6))
			}
		}
		for c, out := range planesAt(g, dst, x, n) {
			g.VMOVDQU(g.op(g.VPACKUSWB, halves[0][c], halves[1][c]), out)
		}
	})
	g.finish()
}

// interleave makes 48 bytes from the 16 pixels in each half of its vectors.
func interleave(g gen) {
	g.function("interleaveAVX2", "func(dst, planes []byte, n int)")
	dst, planes, n := g.base("dst"), g.base("planes"), g.arg("n")
	var picks [3][3]reg.VecVirtual
	for third := range 3 {
		for c := range 3 {
			pick := make([]int8, 16)
			for i := range pick {
				pick[i] = -1
				if at := 16*third + i; at%3 == c {
					pick[i] = int8(at / 3)
				}
			}
			picks[third][c] = g.vector(g.constant(fmt.Sprint("pick", third, "of", c), pick))
		}
	}
	g.cover("chunk", n, 32, func(x reg.GPVirtual) {
		in, out := planesAt(g, planes, x, n), g.GP64()
		red, green, blue := g.vector(in[0]), g.vector(in[1]), g.vector(in[2])
		g.LEAQ(at(x).Idx(x, 2), out)
		for third, pick := range picks {
			v := g.op(fixed(g.VPOR), g.op(g.VPSHUFB, red, pick[0]), g.op(g.VPSHUFB, green, pick[1]))
			v = g.op(fixed(g.VPOR), v, g.op(g.VPSHUFB, blue, pick[2]))
			g.VMOVDQU(v.AsX(), at(dst).Idx(out, 1).Offset(16*third))
			g.VEXTRACTI128(operand.U8(1), v, at(dst).Idx(out, 1).Offset(48+16*third))
		}
	})
	g.finish()
}

func normalize(g gen) {
	g.function("normalizeAVX2", "func(dst []float32, src []byte, s *struct{})")
	dst, src, n, s := g.base("dst"), g.base("src"), g.length("src"), g.arg("s")
	var factors, offsets [3]reg.VecVirtual
	for i := range 3 {
		factors[i] = g.vector(field(s, "Scaling_factor").Offset(32 * i))
		offsets[i] = g.vector(field(s, "Scaling_offset").Offset(32 * i))
	}
	g.TESTQ(n, n)
	g.JEQ(operand.LabelRef("done"))
	g.cover("chunk", n, 24, func(x reg.GPVirtual) {
		for i := range 3 {
			v := g.YMM()
			g.VPMOVZXBD(at(src).Idx(x, 1).Offset(8*i), v)
			g.VCVTDQ2PS(v, v)
			g.VMOVUPS(g.op(g.VADDPS, g.op(g.VMULPS, v, factors[i]), offsets[i]), at(dst).Idx(x, 4).Offset(32*i))
		}
	})
	g.Label("done")
	g.finish()
}
