package syntax

import (
	"strings"

	"github.com/pingcap/tidb/pkg/parser/charset"
)

// Charset is what MySQL knows about a character set.
type Charset struct {
	// Width is the most bytes that a character takes.
	Width int
	// Collation is the default one.
	Collation string
}

var charsets = func() map[string]Charset {
	// The parser's own table of these is wrong for the character sets that TiDB lacks.
	byWidth := map[int]string{
		1: `armscii8_general_ci ascii_general_ci binary cp1250_general_ci cp1251_general_ci cp1256_general_ci
			cp1257_general_ci cp850_general_ci cp852_general_ci cp866_general_ci dec8_swedish_ci geostd8_general_ci
			greek_general_ci hebrew_general_ci hp8_english_ci keybcs2_general_ci koi8r_general_ci koi8u_general_ci
			latin1_swedish_ci latin2_general_ci latin5_turkish_ci latin7_general_ci macce_general_ci
			macroman_general_ci swe7_swedish_ci tis620_thai_ci`,
		2: `big5_chinese_ci cp932_japanese_ci euckr_korean_ci gb2312_chinese_ci gbk_chinese_ci sjis_japanese_ci ucs2_general_ci`,
		3: `eucjpms_japanese_ci ujis_japanese_ci utf8_general_ci`,
		4: `gb18030_chinese_ci utf16_general_ci utf16le_general_ci utf32_general_ci utf8mb4_0900_ai_ci`,
	}
	all := map[string]Charset{}
	for width, collations := range byWidth {
		for _, collation := range strings.Fields(collations) {
			name, _, _ := strings.Cut(collation, "_")
			all[name] = Charset{Width: width, Collation: collation}
		}
	}
	return all
}()

// LookupCharset describes a character set, named in lower case and with utf8 for utf8mb3.
// An unknown one counts as four bytes wide.
func LookupCharset(name string) Charset {
	if known, ok := charsets[name]; ok {
		return known
	}
	return Charset{Width: 4, Collation: name + "_general_ci"}
}

// The parser refuses names that are missing from its process-wide tables.
func init() {
	for name, cs := range charsets {
		if _, err := charset.GetCharsetInfo(name); err != nil {
			charset.AddCharset(&charset.Charset{
				Name: name, DefaultCollation: cs.Collation, Maxlen: cs.Width, Collations: map[string]*charset.Collation{},
			})
		}
	}
	mariaDB := map[string]int{
		"latin1_swedish_nopad_ci": 1032, "latin1_nopad_bin": 1071,
		"utf8_general_nopad_ci": 1057, "utf8_nopad_bin": 1107, "utf8_unicode_nopad_ci": 1216,
		"utf8mb4_general_nopad_ci": 1069, "utf8mb4_nopad_bin": 1070, "utf8mb4_unicode_nopad_ci": 1248,
		"utf8mb4_unicode_520_nopad_ci": 1270,
	}
	for i, variant := range strings.Fields("ai_ci ai_cs as_ci as_cs nopad_ai_ci nopad_ai_cs nopad_as_ci nopad_as_cs") {
		mariaDB["utf8_uca1400_"+variant] = 2048 + i
		mariaDB["utf8mb4_uca1400_"+variant] = 2304 + i
	}
	for name, id := range mariaDB {
		set, _, _ := strings.Cut(name, "_")
		charset.AddCollation(&charset.Collation{ID: id, CharsetName: set, Name: name})
	}
}
