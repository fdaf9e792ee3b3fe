package colfile

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/format"
)

// A pager goes through the pages of a chunk, and readies the decoders for each.
type pager struct {
	leaf   *Node
	chunk  Chunk
	window window

	offset   int64 // of the current page's header
	next     int64 // of the next one's
	unopened int64 // entries after the current page
	left     int   // entries of the current page that are not decoded yet
	large    bool  // whether its values are

	body     body
	dict     dictionary
	head     []byte // the start of a lazy body
	levels   []byte // of a version 2 page
	rep, def hybrid
	values   valueDecoder
}

func (p *pager) reset(in *Input, leaf *Node, chunk Chunk, ahead int64) {
	p.leaf, p.chunk = leaf, chunk
	p.window = window{Input: in, ahead: ahead, stop: chunk.Offset + chunk.Stored}
	p.offset, p.next, p.unopened, p.left = chunk.Offset, chunk.Offset, chunk.Entries, 0
	p.dict.page = page{}
	p.values.Type, p.values.page, p.values.dict = leaf.Type, &p.body, &p.dict
}

func (p *pager) close() {
	p.body.close()
	p.dict.unload()
	p.window.close()
	p.rep, p.def = hybrid{}, hybrid{} // these point into the page
	p.values = valueDecoder{ints: p.values.ints, decoded: p.values.decoded}
}

// advance opens the next data page, if the chunk has one. It passes over whole pages, unread, as long as they hold
// no more than skip entries in all, and returns how many they held.
func (p *pager) advance(skip int64) (skipped int64, err error) {
	p.body.close()
	for p.left == 0 && p.unopened > 0 {
		p.offset = p.next
		pg, err := p.window.header(p.offset, p.chunk.End)
		if err != nil {
			return skipped, err
		}
		p.next = pg.end()
		var entries int32
		switch pg.Type {
		case format.DataPage:
			entries = pg.DataPageHeader.V.NumValues
		case format.DataPageV2:
			entries = pg.DataPageHeaderV2.V.NumValues
		case format.DictionaryPage:
			if p.offset != p.chunk.Offset {
				return skipped, errors.New("a dictionary after the first page")
			}
			// Unless it may never be needed, load it while the window has it.
			if p.dict.page = pg; skip == 0 {
				err = p.loadDictionary()
			}
		}
		switch n := int64(entries); {
		case n < 0 || n > p.unopened:
			err = fmt.Errorf("the page claims %d values, and the column has %d left", n, p.unopened)
		case n > skip-skipped:
			p.left, err = int(n), p.open(&pg, int(n))
		default:
			skipped += n
		}
		if err != nil {
			return skipped, err
		}
		p.unopened -= int64(entries)
	}
	return skipped, nil
}

func (p *pager) isLarge(pg *page, values int) bool {
	return p.leaf.Width() == 0 && int64(pg.UncompressedPageSize) >= int64(values)*largeValue
}

func (p *pager) loadDictionary() error {
	d := &p.dict
	header := d.page.DictionaryPageHeader.V
	switch {
	case d.loaded:
		return nil
	case d.page.offset == 0:
		return errors.New("the page refers to a dictionary, and there is none")
	case header.Encoding != format.Plain && header.Encoding != plainDictionary:
		return fmt.Errorf("a dictionary in the encoding %v: %w", header.Encoding, errors.ErrUnsupported)
	}
	d.count, d.located, d.at = int(header.NumValues), d.located[:0], 0
	d.large = p.isLarge(&d.page, d.count)
	if err := d.open(&p.window, &d.page, nil, p.chunk.Codec, d.large); err != nil {
		return fmt.Errorf("dictionary: %w", err)
	}
	if d.count < 0 || d.count*p.leaf.Width() > d.size {
		return fmt.Errorf("dictionary: %w", errShortPage)
	}
	d.loaded = true
	return nil
}

func (p *pager) open(pg *page, entries int) error {
	encoding, codec := pg.DataPageHeader.V.Encoding, p.chunk.Codec
	p.levels = p.levels[:0]
	if v2 := pg.DataPageHeaderV2.V; pg.Type == format.DataPageV2 {
		if encoding = v2.Encoding; v2.IsCompressed.Valid && !v2.IsCompressed.V {
			codec = format.Uncompressed
		}
		rep, def := int64(v2.RepetitionLevelsByteLength), int64(v2.DefinitionLevelsByteLength)
		if rep < 0 || def < 0 || rep+def > int64(min(pg.CompressedPageSize, pg.UncompressedPageSize)) {
			return errLevels
		}
		if err := p.window.Check(rep + def); err != nil {
			return err
		}
		p.levels = resize(p.levels, int(rep+def))
		p.rep, p.def = levelDecoder(p.levels[:rep], p.leaf.Rep), levelDecoder(p.levels[rep:], p.leaf.Def)
	}

	p.large = p.isLarge(pg, entries)
	lazy := p.large && (encoding == format.Plain || encoding == format.DeltaLengthByteArray)
	if !indexed(encoding) {
		p.dict.unload() // writers that give up on a dictionary do not return to it
	}
	if err := p.body.open(&p.window, pg, p.levels, codec, lazy); err != nil {
		return err
	}
	if indexed(encoding) {
		if err := p.loadDictionary(); err != nil {
			return err
		}
		p.large = p.dict.large
	}

	if p.body.lazy {
		// Levels and lengths come first, in far less than this unless the writer pads them strangely.
		p.head = resize(p.head, min(p.body.size, 2048+16*entries))
		if err := p.body.read(p.head, 0); err != nil {
			return err
		}
		if p.start(pg, encoding, p.head) == nil {
			return nil
		}
		if err := p.body.load(); err != nil {
			return err
		}
	}
	return p.start(pg, encoding, p.body.data)
}

var errLevels = errors.New("the page's levels run past its end")

// start readies the decoders, given the page's content or enough of its beginning.
func (p *pager) start(pg *page, encoding format.Encoding, head []byte) (err error) {
	data := head
	if v1 := pg.DataPageHeader.V; pg.Type == format.DataPage {
		if p.rep, data, err = cutLevels(data, v1.RepetitionLevelEncoding, p.leaf.Rep); err != nil {
			return err
		}
		if p.def, data, err = cutLevels(data, v1.DefinitionLevelEncoding, p.leaf.Def); err != nil {
			return err
		}
	}
	return p.values.start(encoding, head, len(head)-len(data))
}

// cutLevels takes the levels off the front of a version 1 page.
func cutLevels(data []byte, encoding format.Encoding, limit uint8) (levels hybrid, rest []byte, err error) {
	switch {
	case limit == 0:
		return levels, data, nil
	case encoding != format.RLE:
		return levels, nil, fmt.Errorf("levels in the encoding %v: %w", encoding, errors.ErrUnsupported)
	case len(data) < 4:
		return levels, nil, errLevels
	}
	n, data := int64(binary.LittleEndian.Uint32(data)), data[4:]
	if n > int64(len(data)) {
		return levels, nil, errLevels
	}
	return levelDecoder(data[:n], limit), data[n:], nil
}
