package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func blend(g gen) {
	g.function("blendAVX2", "func(dst, src []byte, stride, width int, starts []int32, weights []uint32, taps int)")
	dst, stride, width := g.base("dst"), g.arg("stride"), g.arg("width")
	starts, rows, weights, taps := g.base("starts"), g.length("starts"), g.base("weights"), g.arg("taps")
	zero, bias, scalar := g.YMM(), g.YMM(), g.copyOf(taps)
	g.VPXOR(zero, zero, zero)
	g.SHRQ(operand.U8(1), scalar)
	g.ADDQ(operand.U32(128), scalar)
	g.VMOVQ(scalar, bias.AsX())
	g.VPBROADCASTW(bias.AsX(), bias)

	// tap adds a row's 32 samples, each in the high byte of a word, times weight.
	tap := func(sums *[2]reg.VecVirtual, from [2]reg.VecVirtual, row operand.Mem, weight reg.VecVirtual) {
		v := g.vector(row)
		g.VPADDW(g.op(g.VPMULHUW, g.op(g.VPUNPCKLBW, zero, v), weight), from[0], sums[0])
		g.VPADDW(g.op(g.VPMULHUW, g.op(g.VPUNPCKHBW, zero, v), weight), from[1], sums[1])
	}
	weightAt := func(m operand.Mem) reg.VecVirtual {
		w := g.YMM()
		g.VPBROADCASTD(m, w)
		return w
	}
	// loop emits the kernel for a number of taps, or with 0 for any number.
	loop := func(unrolled int) {
		g.Label(string(label("row", unrolled)))
		first := g.GP64()
		g.MOVLQSX(at(starts), first)
		g.IMULQ(stride, first)
		g.ADDQ(g.base("src"), first)
		held := make([]reg.VecVirtual, unrolled)
		for j := range held {
			held[j] = weightAt(at(weights).Offset(4 * j))
		}
		g.cover(string(label("chunk", unrolled)), width, 32, func(x reg.GPVirtual) {
			sums, from, row := [2]reg.VecVirtual{g.YMM(), g.YMM()}, [2]reg.VecVirtual{bias, bias}, g.GP64()
			g.LEAQ(at(first).Idx(x, 1), row)
			for _, weight := range held {
				tap(&sums, from, at(row), weight)
				g.ADDQ(stride, row)
				from = sums
			}
			if unrolled == 0 {
				j := g.GP64()
				g.XORL(j.As32(), j.As32())
				g.VMOVDQA(bias, sums[0])
				g.VMOVDQA(bias, sums[1])
				g.Label("tap")
				tap(&sums, sums, at(row), weightAt(at(weights).Idx(j, 4)))
				g.ADDQ(stride, row)
				g.INCQ(j)
				g.CMPQ(j, taps)
				g.JLT(operand.LabelRef("tap"))
			}
			packed := g.op(g.VPACKUSWB, g.op(g.VPSRLW, sums[0], operand.U8(8)), g.op(g.VPSRLW, sums[1], operand.U8(8)))
			g.VMOVDQU(packed, at(dst).Idx(x, 1))
		})
		g.ADDQ(width, dst)
		g.ADDQ(operand.U8(4), starts)
		g.LEAQ(at(weights).Idx(taps, 4), weights)
		g.DECQ(rows)
		g.JNE(label("row", unrolled))
		g.finish()
	}
	common := []int{2, 3, 4, 5}
	for _, n := range common {
		g.CMPQ(taps, operand.U8(n))
		g.JEQ(label("row", n))
	}
	loop(0)
	for _, n := range common {
		loop(n)
	}
}

// transpose works in tiles of 16 by 16. Rows i and i+8 share a register.
func transpose(g gen) {
	g.function("transposeAVX2", "func(dst, src []byte, width, height int)")
	dst, src, width, height := g.base("dst"), g.base("src"), g.arg("width"), g.arg("height")
	g.cover("across", width, 16, func(x reg.GPVirtual) {
		g.cover("down", height, 16, func(y reg.GPVirtual) {
			corner := func(base, row, stride, column reg.GPVirtual) reg.GPVirtual {
				p := g.copyOf(row)
				g.IMULQ(stride, p)
				g.ADDQ(column, p)
				g.ADDQ(base, p)
				return p
			}
			// Left to itself, the allocator would take more than sixteen.
			v := [8]reg.VecPhysical{reg.Y0, reg.Y1, reg.Y2, reg.Y3, reg.Y4, reg.Y5, reg.Y6, reg.Y7}
			next := [8]reg.VecPhysical{reg.Y8, reg.Y9, reg.Y10, reg.Y11, reg.Y12, reg.Y13, reg.Y14, reg.Y15}
			in := corner(src, y, width, x)
			for i := range v {
				g.VMOVDQU(at(in), v[i].AsX())
				g.VINSERTI128(operand.U8(1), at(in).Idx(width, 8), v[i], v[i])
				g.ADDQ(width, in)
			}
			for range 3 { // three perfect shuffles
				for i := range 4 {
					g.VPUNPCKLBW(v[i+4], v[i], next[2*i])
					g.VPUNPCKHBW(v[i+4], v[i], next[2*i+1])
				}
				v, next = next, v
			}
			out := corner(dst, x, height, y)
			for _, two := range v {
				g.VPERMQ(operand.U8(0xd8), two, two)
				g.VMOVDQU(two.AsX(), at(out))
				g.VEXTRACTI128(operand.U8(1), two, at(out).Idx(height, 1))
				g.LEAQ(at(out).Idx(height, 2), out)
			}
		})
	})
	g.finish()
}
