package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These agree with package jpeg.
const (
	c1, c2, c3, c4, c5, c6, c7 = 11363, 10703, 9633, 8192, 6436, 4433, 2260

	rowShift    = 13 - 2
	columnShift = 13 + 2 + 3
)

// idct transforms a block a turn. A block arrives as four vectors, each a pair
// of horizontal frequencies for the eight vertical ones: just what VPMADDWD takes.
func idct(g gen) {
	g.function("idctAVX2", "func(dst []byte, row, stride int, blocks [][64]int16, step int, quant *[64]int16)")
	dst, row, stride := g.base("dst"), g.arg("row"), g.arg("stride")
	block, end, step, quant := g.base("blocks"), g.length("blocks"), g.arg("step"), g.arg("quant")
	g.SHLQ(operand.U8(7), end)
	g.ADDQ(block, end)
	g.SHLQ(operand.U8(7), step)
	row3 := g.GP64()
	g.LEAQ(at(row).Idx(row, 2), row3)
	zero := g.YMM()
	g.VPXOR(zero, zero, zero)
	t := transformer{g, map[[2]int16]operand.Mem{}}

	g.Label("block")
	var pairs [4]reg.VecVirtual
	for i := range pairs {
		pairs[i] = g.op(g.VPMULLW, g.vector(at(block).Offset(32*i)), at(quant).Offset(32*i))
		g.VMOVDQU(zero, at(block).Offset(32*i))
	}
	// Each of these holds two columns, with the pairs of vertical frequencies
	// 0 4 and 2 6 in its low half, and 1 3 and 5 7 in its high half.
	columns := t.pass(pairs, g.constant("rowBias", []int32{1 << (rowShift - 1)}), rowShift)
	for i, pick := range []operand.U8{0x88, 0xdd} {
		left, right := g.YMM(), g.YMM()
		g.VSHUFPS(pick, columns[1], columns[0], left)
		g.VSHUFPS(pick, columns[3], columns[2], right)
		pairs[i], pairs[2+i] = g.YMM(), g.YMM()
		g.VINSERTI128(operand.U8(1), right.AsX(), left, pairs[i])
		g.VPERM2I128(operand.U8(0x31), right, left, pairs[2+i])
	}
	rows := t.pass(pairs, g.constant("columnBias", []int32{1<<(columnShift-1) + 128<<columnShift}), columnShift)

	order, out := g.vector(g.constant("rowOrder", []int32{0, 4, 1, 5, 2, 6, 3, 7})), g.copyOf(dst)
	for half := range 2 {
		four, high := g.op(g.VPERMD, order, g.op(g.VPACKUSWB, rows[2*half], rows[2*half+1])), g.XMM()
		g.VEXTRACTI128(operand.U8(1), four, high)
		g.VMOVQ(four.AsX(), at(out))
		g.VMOVHPS(four.AsX(), at(out).Idx(row, 1))
		g.VMOVQ(high, at(out).Idx(row, 2))
		g.VMOVHPS(high, at(out).Idx(row3, 1))
		if half == 0 {
			g.LEAQ(at(out).Idx(row, 4), out)
		}
	}
	g.ADDQ(stride, dst)
	g.ADDQ(step, block)
	g.CMPQ(block, end)
	g.JCS(operand.LabelRef("block"))
	g.finish()
}

type transformer struct {
	gen
	factors map[[2]int16]operand.Mem
}

// dot returns a times the first of each pair, plus b times the second.
func (t transformer) dot(pairs reg.VecVirtual, a, b int16) reg.VecVirtual {
	key := [2]int16{a, b}
	if _, ok := t.factors[key]; !ok {
		t.factors[key] = t.constant(fmt.Sprint("factors", len(t.factors)), key[:])
	}
	return t.op(t.VPMADDWD, pairs, t.factors[key])
}

// pass does eight one-dimensional transforms, and packs outputs 2i and 2i+1 into its i-th result.
func (t transformer) pass(in [4]reg.VecVirtual, bias operand.Mem, shift operand.U8) (packed [4]reg.VecVirtual) {
	sum, difference := t.op(t.VPADDD, t.dot(in[0], c4, c4), bias), t.op(t.VPADDD, t.dot(in[0], c4, -c4), bias)
	outer, inner := t.dot(in[1], c2, c6), t.dot(in[1], c6, -c2)
	even := [4]reg.VecVirtual{
		t.op(t.VPADDD, sum, outer), t.op(t.VPADDD, difference, inner),
		t.op(t.VPSUBD, difference, inner), t.op(t.VPSUBD, sum, outer),
	}
	var out [8]reg.VecVirtual
	for i, c := range [4][4]int16{{c1, c3, c5, c7}, {c3, -c7, -c1, -c5}, {c5, -c1, c7, c3}, {c7, -c5, c3, -c1}} {
		odd := t.op(t.VPADDD, t.dot(in[2], c[0], c[1]), t.dot(in[3], c[2], c[3]))
		out[i] = t.op(t.VPSRAD, t.op(t.VPADDD, even[i], odd), shift)
		out[7-i] = t.op(t.VPSRAD, t.op(t.VPSUBD, even[i], odd), shift)
	}
	for i := range packed {
		packed[i] = t.op(t.VPACKSSDW, out[2*i], out[2*i+1])
	}
	return packed
}
