package jsonb

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
)

// document is {"a": [true, 3.0]}.
const document = "\x00" + "\x01\x00\x1e\x00" + "\x0b\x00\x01\x00" + "\x02\x0c\x00" + "a" +
	"\x02\x00\x12\x00" + "\x04\x01\x00" + "\x0b\x0a\x00" + "\x00\x00\x00\x00\x00\x00\x08\x40"

func TestDecode(t *testing.T) {
	for binary, want := range map[string]row.Value{
		document:           {Kind: row.JSON, Text: `{"a": [true, 3.0]}`},
		"":                 {Kind: row.JSON, Text: "null"},
		"\x0c\x03\"\x01\n": {Kind: row.JSON, Text: `"\"\u0001\n"`},
		"\x0f\x10\x01\x05": {Kind: row.Unfit, Text: "the JSON document holds a raw value of MySQL type 16, which no SQL expression can build"},
	} {
		got, ok := Decode(binary)
		require.True(t, ok)
		require.Equal(t, want, got)
	}
}

func TestDamagedDocuments(t *testing.T) {
	for size := 1; size < len(document); size++ {
		_, ok := Decode(document[:size])
		require.False(t, ok, "cut to %d bytes", size)
	}
	_, ok := Decode("\x02" + "\x01\x00\x07\x00" + "\x02\x00\x00")
	require.False(t, ok, "an array that holds itself")
}
