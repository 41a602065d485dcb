// Package rank finds the texts that best match a query, with BM25. It needs no spaces between words.
package rank

import (
	"cmp"
	"math"
	"slices"
)

// BM25's usual parameters: how soon repeats stop counting, and how much a text's length does.
const k1, b = 1.2, 0.75

// Index is safe for concurrent use.
type Index struct {
	size     int
	postings map[string][]posting
}

type posting struct {
	text  int32
	score float32
}

// Hit is a text that shares a term with a query.
type Hit struct {
	// Text is its position among the texts of the index.
	Text int
	// Score is about 1 for each word that only this text has, whatever the size of the index.
	Score float64
}

// New indexes texts.
func New(texts []string) *Index {
	x := &Index{size: len(texts), postings: map[string][]posting{}}
	lengths, total, known := make([]float64, len(texts)), 0.0, stems{}
	for i, text := range texts {
		for term := range known.terms(text) {
			list := x.postings[term]
			if len(list) == 0 || list[len(list)-1].text != int32(i) {
				list = append(list, posting{text: int32(i)})
				x.postings[term] = list
			}
			list[len(list)-1].score++ // a count, until all lengths are known
			lengths[i]++
		}
		total += lengths[i]
	}
	for term, list := range x.postings {
		weight := weightOf(term) * x.rarity(len(list)) / x.rarity(1)
		for i, p := range list {
			count, length := float64(p.score), lengths[p.text]*float64(x.size)/total
			list[i].score = float32(weight * count * (k1 + 1) / (count + k1*(1-b+b*length)))
		}
	}
	return x
}

func (x *Index) rarity(texts int) float64 {
	return math.Log(1 + (float64(x.size-texts)+0.5)/(float64(texts)+0.5))
}

// Search returns at most limit hits, the best first. Of equal ones, the earlier text comes first.
func (x *Index) Search(query string, limit int) []Hit {
	scores, seen := make([]float64, x.size), map[string]bool{}
	for term := range (stems{}).terms(query) {
		if list := x.postings[term]; len(list) > 0 && !seen[term] {
			seen[term] = true
			for _, p := range list {
				scores[p.text] += float64(p.score)
			}
		}
	}
	var hits []Hit
	for text, score := range scores {
		if score > 0 {
			hits = append(hits, Hit{text, score})
		}
	}
	slices.SortFunc(hits, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Text-b.Text) })
	return hits[:min(len(hits), limit)]
}
