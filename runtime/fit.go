package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/deputy/deputy/contexts"
)

const (
	tokensPerMessage = 2
	tokensPerCall    = 12
	tokensPerImage   = 1600
)

// Tokens estimates the size of a message.
func (m *Message) Tokens(estimate contexts.Estimator) int {
	tokens := tokensPerMessage + estimate(m.Text) + tokensPerImage*len(m.Images)
	for _, file := range m.Files {
		tokens += file.Tokens(estimate)
	}
	for _, call := range m.Calls {
		tokens += tokensPerCall + estimate(call.Name) + estimate(call.Arguments)
	}
	return tokens
}

func historyTokens(history []Message, estimate contexts.Estimator) int {
	tokens := 0
	for i := range history {
		tokens += history[i].Tokens(estimate)
	}
	return tokens
}

// rank is the order in which parts of a history are given up.
type rank uint8

const (
	oldRound rank = iota
	assistantTurn
	currentRound // since the user last spoke
	userTurn
	newestRound // the model is about to read it: it may be shortened, but it stays
	pinned
)

// unit is the messages that stay or go together: one turn, or a call with its results.
type unit struct {
	from, to int
	tokens   int
	rank     rank
	worth    float64
}

// fitting cuts a repaired history down to a budget.
type fitting struct {
	history  []Message
	estimate contexts.Estimator
	units    []unit
	byRank   [pinned + 1]int
	total    int
}

func newFitting(history []Message, estimate contexts.Estimator) *fitting {
	f := &fitting{history: history, estimate: estimate, units: make([]unit, 0, len(history))}
	newestUser := len(history) - 1
	for newestUser >= 0 && !history[newestUser].FromUser() {
		newestUser--
	}
	for from := 0; from < len(history); {
		m := &history[from]
		u := unit{from: from, to: from + 1 + len(m.Calls), rank: assistantTurn}
		round := len(m.Calls) > 0 || m.origin == quotedRound
		switch {
		case from == newestUser, m.origin == instruction, !round && u.to == len(history):
			u.rank = pinned
		case round && from > newestUser && (u.to == len(history) || history[u.to].origin == instruction):
			u.rank = newestRound
		case round && from > newestUser:
			u.rank = currentRound
		case round:
			u.rank = oldRound
		case m.Role == RoleUser:
			u.rank = userTurn
		}
		u.tokens = historyTokens(history[from:u.to], estimate)
		f.units, from = append(f.units, u), u.to
		f.byRank[u.rank] += u.tokens
		f.total += u.tokens
	}
	return f
}

// Priorities ranks each message of a [ModelCall.History] from 1 to [PriorityPinned]. Under a budget, the lowest go first.
func Priorities(history []Message) []int {
	priorities := make([]int, 0, len(history))
	for _, u := range newFitting(history, func(string) int { return 0 }).units {
		for range u.to - u.from {
			priorities = append(priorities, int(u.rank)+1)
		}
	}
	return priorities
}

// PriorityPinned is that of a message which is never left out.
const PriorityPinned = int(pinned) + 1

func (f *fitting) pinned() int { return f.byRank[pinned] }

// fit returns the history within budget and, if anything was cut, the outcome of each message.
func (f *fitting) fit(budget int) ([]Message, []contexts.Outcome, error) {
	if f.total <= budget {
		return f.history, nil, nil
	}
	room := budget - f.pinned()
	if room < 0 {
		return nil, nil, fmt.Errorf("the newest message needs %d tokens, which %w of %d: shorten it or use a larger context window",
			f.pinned(), ErrDoesNotFit, max(budget, 0))
	}
	history := slices.Clone(f.history)
	cuts := slices.Repeat([]contexts.Outcome{contexts.Dropped}, len(history))
	f.appraise()
	slices.SortFunc(f.units, func(a, b unit) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(b.worth, a.worth), cmp.Compare(b.from, a.from))
	})
	// Once something of a rank has gone, nothing of a lower one stays.
	lowest := oldRound
	for _, u := range f.units {
		if u.rank == newestRound {
			u.tokens = f.shorten(history[u.from:u.to], max(room-f.byRank[userTurn], room/2))
		}
		if u.rank != pinned {
			if u.tokens > room || u.rank < lowest {
				if u.rank != newestRound && u.tokens <= budget/2 {
					lowest = max(lowest, u.rank)
				}
				continue
			}
			room -= u.tokens
		}
		for i := u.from; i < u.to; i++ {
			if cuts[i] = contexts.Kept; history[i].Text != f.history[i].Text {
				cuts[i] = contexts.Shortened
			}
		}
	}
	kept := history[:0]
	for i, m := range history {
		if cuts[i] != contexts.Dropped {
			kept = append(kept, m)
		}
	}
	if len(kept) == 0 {
		return nil, nil, fmt.Errorf("the conversation %w of %d", ErrDoesNotFit, budget)
	}
	return kept, cuts, nil
}

// appraise values each user turn by what it says per token.
func (f *fitting) appraise() {
	known := facts{}
	for i := range f.units {
		if u := &f.units[i]; u.rank == userTurn {
			u.worth = known.add(f.history[u.from].Text) / float64(u.tokens)
		}
	}
}

// shorten cuts the results of a round to the longest common size that fits, and returns the round's tokens.
// Attachments that leave no room become text first.
func (f *fitting) shorten(round []Message, budget int) int {
	attached := 0
	for _, m := range round {
		attached += (&Message{Images: m.Images, Files: m.Files}).Tokens(f.estimate)
	}
	if attached > budget*3/4 && historyTokens(round, f.estimate) > budget {
		for i := range round {
			m := &round[i]
			m.Text, m.Images, m.Files = m.AsText(), nil, nil
		}
	}
	whole, longest := slices.Clone(round), 0
	for _, m := range round {
		longest = max(longest, len(m.Text))
	}
	cutTo := func(size int) int {
		for i, m := range whole {
			if len(m.Calls) == 0 {
				round[i].Text = clip(m.Text, size)
			}
		}
		return historyTokens(round, f.estimate)
	}
	if tokens := cutTo(longest); tokens <= budget {
		return tokens
	}
	return cutTo(sort.Search(longest, func(size int) bool { return cutTo(size+1) > budget }))
}
