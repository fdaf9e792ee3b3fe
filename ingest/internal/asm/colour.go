package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with package colour.
const crToR, cbToG, crToG, cbToB = 22970, -5638, -11700, 29032

func upsample(g gen) {
	g.function("upsampleAVX2", "func(dst, near, far []byte)")
	dst, near, far, pairs := g.base("dst"), g.base("near"), g.base("far"), g.length("dst")
	g.SHRQ(operand.U8(1), pairs)
	word := func(name string, v int16) reg.VecVirtual { return g.vector(g.constant(name, []int16{v})) }
	three, seven, eight := word("three", 3), word("seven", 7), word("eight", 8)
	g.cover("chunk", pairs, 16, func(x reg.GPVirtual) {
		var blends [2]reg.VecVirtual
		for i := range blends {
			a, b := g.YMM(), g.YMM()
			g.VPMOVZXBW(at(near).Idx(x, 1).Offset(i), a)
			g.VPMOVZXBW(at(far).Idx(x, 1).Offset(i), b)
			blends[i] = g.op(g.VPADDW, g.op(g.VPMULLW, a, three), b)
		}
		smooth := func(near, far, bias reg.VecVirtual) reg.VecVirtual {
			return g.op(g.VPSRLW, g.op(g.VPADDW, g.op(g.VPMULLW, near, three), g.op(g.VPADDW, far, bias)), operand.U8(4))
		}
		second := g.op(g.VPSLLW, smooth(blends[1], blends[0], eight), operand.U8(8))
		g.VMOVDQU(g.op(g.VPADDW, smooth(blends[0], blends[1], seven), second), at(dst).Idx(x, 2))
	})
	g.finish()
}

func fromYCbCr(g gen) {
	g.function("fromYCbCrAVX2", "func(red, green, blue, y, cb, cr []byte)")
	out := [3]reg.GPVirtual{g.base("red"), g.base("green"), g.base("blue")}
	in, n := [3]reg.GPVirtual{g.base("y"), g.base("cb"), g.base("cr")}, g.length("y")
	zero, middle := g.YMM(), g.vector(g.constant("middle", []uint8{128}))
	g.VPXOR(zero, zero, zero)
	factor := func(name string, v int16) operand.Mem { return g.constant(name, []int16{v}) }
	crR, cbG, crG, cbB := factor("crToR", crToR), factor("cbToG", cbToG), factor("crToG", crToG), factor("cbToB", cbToB)
	g.cover("chunk", n, 32, func(x reg.GPVirtual) {
		ys := g.vector(at(in[0]).Idx(x, 1))
		cbs, crs := g.op(fixed(g.VPXOR), middle, at(in[1]).Idx(x, 1)), g.op(fixed(g.VPXOR), middle, at(in[2]).Idx(x, 1))
		var halves [2][3]reg.VecVirtual
		for i, unpack := range []func(...operand.Op){g.VPUNPCKLBW, g.VPUNPCKHBW} {
			// Under y goes 128, which the shift turns into the half for rounding.
			y, cb, cr := g.op(g.VPSRLW, g.op(unpack, middle, ys), operand.U8(2)), g.op(unpack, zero, cbs), g.op(unpack, zero, crs)
			green := g.op(g.VPADDW, g.op(g.VPMULHW, cb, cbG), g.op(g.VPMULHW, cr, crG))
			for c, term := range []reg.VecVirtual{g.op(g.VPMULHW, cr, crR), green, g.op(g.VPMULHW, cb, cbB)} {
				halves[i][c] = g.op(g.VPSRAW, g.op(g.VPADDW, y, term), operand.U8(6))
			}
		}
		for c := range out {
			g.VMOVDQU(g.op(g.VPACKUSWB, halves[0][c], halves[1][c]), at(out[c]).Idx(x, 1))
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
		in, out := g.GP64(), g.GP64()
		g.LEAQ(at(planes).Idx(x, 1), in)
		red, green, blue := g.vector(at(in)), g.vector(at(in).Idx(n, 1)), g.vector(at(in).Idx(n, 2))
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
