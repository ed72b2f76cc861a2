//go:build integration

package fidelity_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// counts holds the outcomes of the DDL statements that the upstream has accepted.
type counts struct {
	exact, failed int
	// Told statements: those that the target cannot hold, and those that it could have held.
	told, missed int
}

func (c *counts) String() string {
	return fmt.Sprintf("%d statements: %d exact, %d told, %d told though the target can hold them, %d failed",
		c.exact+c.told+c.missed+c.failed, c.exact, c.told, c.missed, c.failed)
}

type tally struct {
	mu      sync.Mutex
	bySetup map[setup]*counts
	// mended counts the exact statements whose table was seen to be diverged first.
	mended int
	// short counts the exact statements after which the definition lacked what the target cannot have.
	short int
	// storable counts the told statements whose resulting table the target could create anew.
	storable int
	pairs    map[[2]string]bool
	// kinds holds examples of told statements, by what the target or the status says of them.
	kinds map[string][]string
}

func newTally() *tally {
	return &tally{bySetup: map[setup]*counts{}, pairs: map[[2]string]bool{}, kinds: map[string][]string{}}
}

func (t *tally) of(u setup, s *story) *counts {
	if s != nil && s.types != nil && s.done > 1 && s.types[s.done-2] != s.types[s.done-1] {
		t.pairs[[2]string(s.types[s.done-2:])] = true
	}
	if t.bySetup[u] == nil {
		t.bySetup[u] = &counts{}
	}
	return t.bySetup[u]
}

func (t *tally) exact(u setup, s *story) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.of(u, s).exact++; s.mended {
		t.mended++
	}
	if s.short {
		t.short++
	}
}

func (t *tally) failed(u setup) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.of(u, nil).failed++
}

func (t *tally) missed(u setup, s *story, n notice) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.of(u, s).missed++
	t.note("though "+u.target+" can hold it: "+gist(n.reason), u, s, n)
}

func (t *tally) told(u setup, s *story, n notice, refusal error, storable bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.of(u, s).told++; storable {
		t.storable++
	}
	t.note(u.target+": "+gist(refusal.Error()), u, s, n)
}

func (t *tally) note(kind string, u setup, s *story, n notice) {
	was := ""
	if s.types != nil && s.done > 1 {
		was = " from " + s.types[s.done-2]
	}
	t.kinds[kind] = append(t.kinds[kind], fmt.Sprintf("%s, case %d: %q %q%s: %.700q", u, s.number, s.latest.settings, s.latest.ddl, was, preamble.ReplaceAllString(n.reason, "")))
}

var preamble = regexp.MustCompile(`^\[code=.*?Message: |, Workaround: .*`)

var particulars = regexp.MustCompile(`(?s)` + quotedName + `|'[^']*'|"[^"]*"|\d+`)

// gist returns a message without the names and numbers of one case.
func gist(message string) string {
	message = preamble.ReplaceAllString(message, "")
	if at := strings.LastIndex(message, "Error "); at >= 0 {
		code, rest, _ := strings.Cut(message[at:], ": ")
		return fmt.Sprintf("%s: %.44s", code, particulars.ReplaceAllString(rest, "…"))
	}
	message, _, _ = strings.Cut(message, "\n")
	return fmt.Sprintf("%.56s", particulars.ReplaceAllString(message, "…"))
}

// sum adds up the set-ups that have all of some words.
func (t *tally) sum(words ...string) *counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	var all counts
	for u, c := range t.bySetup {
		if len(without(words, u.words())) == 0 {
			all = counts{all.exact + c.exact, all.failed + c.failed, all.told + c.told, all.missed + c.missed}
		}
	}
	return &all
}

func (t *tally) report() string {
	var out strings.Builder
	byCount := func(a, b string) int { return cmp.Or(len(t.kinds[b])-len(t.kinds[a]), cmp.Compare(a, b)) }
	for _, kind := range slices.SortedFunc(maps.Keys(t.kinds), byCount) {
		examples := t.kinds[kind]
		fmt.Fprintf(&out, "%5d told, %s\n        %s\n", len(examples), kind, strings.Join(examples[:min(len(examples), *shownExamples)], "\n        "))
	}
	var words []string
	for i := range usualSetups[0].words() {
		for _, u := range allSetups() {
			if word := u.words()[i]; !slices.Contains(words, word) {
				words = append(words, word)
				fmt.Fprintf(&out, "%-9s %s\n", word, t.sum(word))
			}
		}
	}
	fmt.Fprintf(&out, "%-9s %s\n", "in all", t.sum())
	fmt.Fprintf(&out, "Of the exact, %d were seen to be diverged first, and %d lack in their definition what the target cannot have.\n"+
		"The target could create %d of the told tables anew. %d of %d pairs of types were converted.",
		t.mended, t.short, t.storable, len(t.pairs), len(pairTypes)*(len(pairTypes)-1))
	return out.String()
}

// verdict demands that 98% of the statements that the target can hold are exact.
func (t *tally) verdict() error {
	switch all := t.sum(); {
	case all.exact == 0:
		return errors.New("no statement was exact")
	case all.exact*100 < (all.exact+all.missed)*98:
		return fmt.Errorf("fewer than 98%% of those that the target can hold are exact: %s", all)
	}
	return nil
}
