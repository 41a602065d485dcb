package rank_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/deputy/deputy/internal/corpus"
	"github.com/deputy/deputy/internal/rank"
	"github.com/deputy/deputy/internal/want"
)

func TestTheRightTextComesFirstInManyScripts(t *testing.T) {
	texts := map[string]string{
		"getHTTPStatus":         "http statuses",
		"cancel_reservation":    "I am cancelling my reservations",
		"Rückerstattung prüfen": "RUCKERSTATTUNGEN",
		"Отменить заказ":        "отмените заказы",
		"查询订单的物流状态":             "我的订单物流到哪了",
		"申请退款":                  "我想退款",
		"パスワードを再設定する":           "ﾊﾟｽﾜｰﾄﾞを忘れました",
		"배송 주소 변경":              "주소를 바꾸고 싶어요",
		"ยกเลิกการจองโรงแรม":    "ฉันต้องการยกเลิกโรงแรม",
		"重置VPN密码":               "vpn",
		"إلغاء الطلب":           "الغاء",
	}
	var all []string
	for text := range texts {
		all = append(all, text)
	}
	index := rank.New(all)
	for text, query := range texts {
		hits := index.Search(query, 1)
		want.Equal(t, fmt.Sprint(query, " finds ", text), len(hits) == 1 && all[hits[0].Text] == text, true)
	}
	want.Equal(t, "hits for stop words", len(index.Search("what is the", 5)), 0)
	want.Equal(t, "hits among no texts", len(rank.New(nil).Search("refund", 5)), 0)
}

func TestTheRightRuleIsAmongTheFirstFive(t *testing.T) {
	type rule struct {
		ID   string `json:"id"`
		Text string `json:"text"`
	}
	type question struct {
		Text string `json:"text"`
		Rule string `json:"rule"`
	}
	rules, questions := corpus.Lines[rule](t, "knowledge/rules.jsonl"), corpus.Lines[question](t, "knowledge/questions.jsonl")
	texts := make([]string, len(rules))
	for i, r := range rules {
		texts[i] = r.Text
	}
	index, found := rank.New(texts), 0
	for _, q := range questions {
		if slices.ContainsFunc(index.Search(q.Text, 5), func(hit rank.Hit) bool { return rules[hit.Text].ID == q.Rule }) {
			found++
		}
	}
	t.Logf("%d of %d", found, len(questions))
	want.Equal(t, "at least 87%", found*100 >= len(questions)*87, true)
}

func FuzzATextMatchesItselfAtLeastAsWellAsAnyQueryDoes(f *testing.F) {
	f.Add("getHTTPStatus 查询订单 Müller", "status\xff 订")
	f.Fuzz(func(t *testing.T, text, query string) {
		index := rank.New([]string{text})
		if hits := index.Search(query, 1); len(hits) > 0 && !(index.Search(text, 1)[0].Score >= hits[0].Score-1e-6) {
			t.Errorf("%q scores %v", query, hits[0].Score)
		}
	})
}
