package jsonb

import "github.com/shardmerge/dm/dm/internal/source/binlog/wire"

// The tags of MySQL's binary JSON.
const (
	tagSmallObject = iota
	tagLargeObject
	tagSmallArray
	tagLargeArray
	tagLiteral
	tagInt16
	tagUint16
	tagInt32
	tagUint32
	tagInt64
	tagUint64
	tagDouble
	tagString
	tagOpaque = 15
)

// maxDepth is well above the server's limit of 100. It ends the walk of a damaged document.
const maxDepth = 256

// node is a value: its tag, and the document from where the value starts.
type node struct {
	tag  byte
	data string
}

func (n node) isContainer() bool { return n.tag <= tagLargeArray }
func (n node) isObject() bool    { return n.tag <= tagLargeObject }

// members calls visit for each member of an object or array, and reports whether it is well formed.
// A container holds its count and size, the places of its keys, then a tag and a place for each
// value. A value that fits in a place is stored there instead.
func (n node) members(visit func(i int, key string, value node)) bool {
	width := 2
	if n.tag == tagLargeObject || n.tag == tagLargeArray {
		width = 4
	}
	values := wire.Cursor{Rest: n.data}
	count, size := int(values.Uint(width)), int(values.Uint(width))
	var keys wire.Cursor
	if n.isObject() {
		keys.Rest = values.Take(count * (width + 2))
	}
	if values.Short || size > len(n.data) || count*(1+width) > len(values.Rest) {
		return false
	}
	for i := range count {
		var key string
		if n.isObject() {
			at, length := int(keys.Uint(width)), int(keys.Uint(2))
			if at+length > size {
				return false
			}
			key = n.data[at : at+length]
		}
		value := node{tag: values.Byte()}
		if value.tag >= tagLiteral && value.tag <= tagUint16 || width == 4 && (value.tag == tagInt32 || value.tag == tagUint32) {
			value.data = values.Take(width)
		} else {
			at := int(values.Uint(width))
			if at == 0 || at > size {
				return false
			}
			value.data = n.data[at:size]
		}
		visit(i, key, value)
	}
	return true
}

// sized reads a string that follows its length, which has seven bits to a byte.
func sized(c *wire.Cursor) string {
	length := 0
	for shift := 0; shift < 35; shift += 7 {
		b := c.Byte()
		length |= int(b&0x7f) << shift
		if b < 0x80 {
			break
		}
	}
	return c.Take(length)
}
