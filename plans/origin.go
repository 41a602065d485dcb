package plans

import (
	"slices"
	"strings"

	"github.com/deputy/deputy/journal"
)

// Origin is the point in a conversation at which a plan is read or written.
type Origin struct {
	Run       string   // the id of the run that answers the newest turn
	UserTurns []string // all that the user has said, or as much as the client has sent, newest last
}

// fingerprint is an [Origin] as stored. Later edits of a revision inherit it.
type fingerprint struct {
	Run   string `json:"run,omitzero"`
	Turns int    `json:"turns"`
	Hash  string `json:"hash"` // of all the turns

	// These hold digests: of the first turn, of the latest ones before the newest, and of what the newest may be
	// without the lines that a client has put before or after it. The first format has none of them.
	First   string `json:"first,omitzero"`
	Earlier string `json:"earlier,omitzero"`
	Newest  string `json:"newest,omitzero"`
}

const (
	turnsKept = 16
	linesKept = 12
)

func digest(text string) string { return journal.Hash(strings.TrimSpace(text))[:6] }

// ends returns the digests of the first and of the last lines of a turn, or of all of it if it has few.
func ends(lines []string, count int) (opening, closing string) {
	count = min(count, len(lines))
	return digest(strings.Join(lines[:count], "\n")), digest(strings.Join(lines[len(lines)-count:], "\n"))
}

func linesOf(turn string) []string { return strings.Split(strings.TrimSpace(turn), "\n") }

func (o Origin) fingerprint() fingerprint {
	f := fingerprint{Run: o.Run, Turns: len(o.UserTurns), Hash: journal.Hash(o.UserTurns...)}
	if f.Turns == 0 {
		return f
	}
	var earlier, newest []string
	for _, turn := range o.UserTurns[max(f.Turns-1-turnsKept, 0) : f.Turns-1] {
		earlier = append(earlier, digest(turn))
	}
	lines := linesOf(o.UserTurns[f.Turns-1])
	for count := range min(len(lines), linesKept) {
		opening, closing := ends(lines, count+1)
		newest = append(newest, opening, closing)
	}
	if newest = append(newest, digest(o.UserTurns[f.Turns-1])); len(lines) == 1 {
		newest = newest[:1]
	}
	f.First, f.Earlier, f.Newest = digest(o.UserTurns[0]), strings.Join(earlier, " "), strings.Join(newest, " ")
	return f
}

// isAt reports whether one of the turns is the newest turn of f, as the user wrote it or as the client sent it.
func (f fingerprint) isAt(turns []string, at int) bool {
	if at == len(turns)-1 { // its ends may be the same decoration
		return strings.Contains(f.Newest, digest(turns[at]))
	}
	opening, closing := ends(linesOf(turns[at]), linesKept)
	return strings.Contains(f.Newest, opening) || strings.Contains(f.Newest, closing)
}

// relation is how a conversation stands to an earlier point.
type relation int

const (
	continued relation = iota // it went on from there, whatever old turns it has dropped
	edited                    // it was edited or regenerated at or before there
	unrelated                 // it has none of those turns
)

func (o Origin) compare(f fingerprint) relation {
	turns := o.UserTurns
	switch {
	case f == fingerprint{}:
		return unrelated
	case o.Run != "" && o.Run == f.Run, f.Turns < len(turns) && f.Hash == journal.Hash(turns[:f.Turns]...):
		return continued
	case f.Newest == "":
		return edited
	}
	now, earlier := make([]string, len(turns)), strings.Fields(f.Earlier)
	for i, turn := range turns {
		now[i] = digest(turn)
	}
	// The newest turn of f is where it was, or nearer the start by as many as were dropped.
	for at := min(f.Turns, len(turns)) - 1; at >= 0; at-- {
		shared := min(at, len(earlier))
		if slices.Equal(now[at-shared:at], earlier[len(earlier)-shared:]) && f.isAt(turns, at) {
			if at == len(turns)-1 {
				return edited // it is being answered again
			}
			return continued
		}
	}
	if f.overlaps(turns, now, earlier) {
		return edited
	}
	return unrelated
}

// overlaps looks for a turn of f in its old place, or for two in a row. One alone may be a mere "yes".
func (f fingerprint) overlaps(turns, now, earlier []string) bool {
	if len(now) > 0 && now[0] == f.First || f.Turns <= len(turns) && f.isAt(turns, f.Turns-1) {
		return true
	}
	for i := 1; i < len(earlier); i++ {
		if strings.Contains(strings.Join(now, " "), earlier[i-1]+" "+earlier[i]) {
			return true
		}
	}
	return false
}
