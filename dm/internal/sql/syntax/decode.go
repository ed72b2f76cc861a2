package syntax

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// unicodeSets are the character sets of Unicode in which ASCII takes more than a byte.
var unicodeSets = map[string]encoding.Encoding{
	"ucs2":    unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16":   unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
	"utf32":   utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

var legacySets = map[string]encoding.Encoding{
	"big5": traditionalchinese.Big5, "cp1250": charmap.Windows1250, "cp1251": charmap.Windows1251,
	"cp1256": charmap.Windows1256, "cp1257": charmap.Windows1257, "cp850": charmap.CodePage850,
	"cp852": charmap.CodePage852, "cp866": charmap.CodePage866, "cp932": japanese.ShiftJIS,
	"eucjpms": japanese.EUCJP, "euckr": korean.EUCKR, "gb18030": simplifiedchinese.GB18030,
	"gb2312": simplifiedchinese.GBK, "gbk": simplifiedchinese.GBK, "greek": charmap.ISO8859_7,
	"hebrew": charmap.ISO8859_8, "koi8r": charmap.KOI8R, "koi8u": charmap.KOI8U,
	"latin2": charmap.ISO8859_2, "latin5": charmap.ISO8859_9, "latin7": charmap.ISO8859_13,
	"macroman": charmap.Macintosh, "sjis": japanese.ShiftJIS, "tis620": charmap.Windows874,
	"ujis": japanese.EUCJP,
}

// Decode returns text of a MySQL character set in UTF-8.
func Decode(text, charset string) (string, error) {
	if IsUTF8(text, charset) {
		return text, nil
	}
	if charset == "latin1" {
		return decodeLatin1(text), nil
	}
	set := unicodeSets[charset]
	if set == nil {
		set = legacySets[charset]
	}
	if set == nil {
		return "", fmt.Errorf("text in character set %s cannot be converted to UTF-8", charset)
	}
	decoded, err := set.NewDecoder().String(text)
	if err == nil && !strings.ContainsRune(decoded, utf8.RuneError) {
		return decoded, nil
	}
	// A decoder writes U+FFFD for what it cannot read, but the text may also hold that character.
	if back, err := set.NewEncoder().String(decoded); err == nil && back == text {
		return decoded, nil
	}
	return "", fmt.Errorf("the value holds bytes that are no %s character", charset)
}

// Encode undoes Decode for a character set that a client can write in. Other text stays as it is.
func Encode(text, charset string) string {
	if set := legacySets[charset]; set != nil {
		if encoded, err := set.NewEncoder().String(text); err == nil {
			return encoded
		}
	}
	if charset != "latin1" {
		return text
	}
	var out []byte
	for _, r := range text {
		b, ok := charmap.Windows1252.EncodeRune(r)
		if !ok {
			b = byte(r)
		}
		out = append(out, b)
	}
	return string(out)
}

// decodeLatin1 reads MySQL's latin1: Windows-1252, with its five gaps as control characters.
func decodeLatin1(text string) string {
	out := make([]byte, 0, 2*len(text))
	for i := range len(text) {
		r := charmap.Windows1252.DecodeByte(text[i])
		if r == utf8.RuneError {
			r = rune(text[i])
		}
		out = utf8.AppendRune(out, r)
	}
	return string(out)
}

// IsWide reports whether ASCII takes more than a byte in a character set.
func IsWide(charset string) bool { return unicodeSets[charset] != nil }

// IsUTF8 reports whether the text reads the same in UTF-8 as in its own character set.
func IsUTF8(text, charset string) bool {
	if strings.HasPrefix(charset, "utf8") {
		return true
	}
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return charset != "swe7" && !IsWide(charset)
}

// Within puts a question mark for each character that a character set lacks, as a server does.
// Without a character set, or with one that Decode does not know, the text stays as it is.
func Within(text, charset string) string {
	narrow := charset == "utf8" || charset == "utf8mb3" || charset == "ucs2"
	if !narrow && charset != "ascii" && charset != "latin1" && legacySets[charset] == nil {
		return text
	}
	return strings.Map(func(r rune) rune {
		back, _ := Decode(Encode(string(r), charset), charset)
		// The library's GBK is Windows', which has a euro sign.
		if narrow && r > 0xFFFF || !narrow && back != string(r) || r == '€' && strings.HasPrefix(charset, "gb") && charset != "gb18030" {
			return '?'
		}
		return r
	}, text)
}
