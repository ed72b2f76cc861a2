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

// DatabaseCharset stands for the DEFAULT that a table may give as its character set.
const DatabaseCharset = "default"

// The parser refuses names that are missing from its process-wide tables.
func init() {
	for name, cs := range charsets {
		if _, err := charset.GetCharsetInfo(name); err != nil {
			charset.AddCharset(&charset.Charset{
				Name: name, DefaultCollation: cs.Collation, Maxlen: cs.Width, Collations: map[string]*charset.Collation{},
			})
		}
	}
	charset.AddCharset(&charset.Charset{Name: DatabaseCharset, Collations: map[string]*charset.Collation{}})
	for i, name := range mariaDBCollations() {
		if _, err := charset.GetCollationByName(name); err != nil {
			set, _, _ := strings.Cut(name, "_")
			charset.AddCollation(&charset.Collation{ID: -1 - i, CharsetName: set, Name: name})
		}
	}
}

// mariaDBCollations lists at least those that MySQL lacks. MariaDB lets uca1400's go without their character set.
func mariaDBCollations() (names []string) {
	for name, cs := range charsets {
		names = append(names, name+"_nopad_bin", strings.Replace(cs.Collation, "_ci", "_nopad_ci", 1))
	}
	for _, set := range []string{"", "utf8_", "utf8mb4_", "ucs2_", "utf16_", "utf32_"} {
		for _, own := range strings.Fields("general_nopad_ci unicode_nopad_ci unicode_520_nopad_ci myanmar_ci thai_520_w2 croatian_mysql561_ci general1400_as_ci") {
			names = append(names, set+own)
		}
		for _, language := range strings.Split(",icelandic_,latvian_,romanian_,slovenian_,polish_,estonian_,spanish_,swedish_,turkish_,czech_,danish_,"+
			"lithuanian_,slovak_,spanish2_,roman_,persian_,esperanto_,hungarian_,sinhala_,german2_,vietnamese_,croatian_", ",") {
			for _, variant := range strings.Fields("ai_ci ai_cs as_ci as_cs nopad_ai_ci nopad_ai_cs nopad_as_ci nopad_as_cs") {
				names = append(names, set+"uca1400_"+language+variant)
			}
		}
	}
	return names
}
