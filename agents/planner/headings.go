package planner

import (
	"cmp"
	"strings"
)

// headings are a plan's own words in one language. Without them a plan has only its layout.
type headings struct{ constraints, steps, next, unchanged, pending string }

var languages = map[string]headings{
	"ar": {"القيود", "الخطوات", "الإجراء التالي", "لم تتغير الخطة.", "تنتظر الخطة الموافقة."},
	"de": {"Vorgaben", "Schritte", "Als Nächstes", "Der Plan ist unverändert.", "Der Plan wartet auf Freigabe."},
	"en": {"Constraints", "Steps", "Next action", "The plan is unchanged.", "The plan is waiting for approval."},
	"es": {"Condiciones", "Pasos", "Siguiente acción", "El plan no ha cambiado.", "El plan está pendiente de aprobación."},
	"fr": {"Contraintes", "Étapes", "Prochaine action", "Le plan est inchangé.", "Le plan attend une approbation."},
	"hi": {"शर्तें", "चरण", "अगला कदम", "योजना में कोई बदलाव नहीं हुआ।", "योजना स्वीकृति की प्रतीक्षा में है।"},
	"it": {"Vincoli", "Passaggi", "Prossima azione", "Il piano è invariato.", "Il piano è in attesa di approvazione."},
	"ja": {"条件", "手順", "次のアクション", "計画に変更はありません。", "計画は承認待ちです。"},
	"ko": {"조건", "단계", "다음 할 일", "계획에 변경 사항이 없습니다.", "계획이 승인을 기다리고 있습니다."},
	"nl": {"Randvoorwaarden", "Stappen", "Volgende actie", "Het plan is ongewijzigd.", "Het plan wacht op goedkeuring."},
	"pl": {"Ograniczenia", "Kroki", "Następne działanie", "Plan się nie zmienił.", "Plan czeka na zatwierdzenie."},
	"pt": {"Restrições", "Passos", "Próxima ação", "O plano não mudou.", "O plano aguarda aprovação."},
	"ru": {"Ограничения", "Шаги", "Следующее действие", "План не изменился.", "План ожидает утверждения."},
	"tr": {"Kısıtlar", "Adımlar", "Sonraki adım", "Plan değişmedi.", "Plan onay bekliyor."},
	"zh": {"限制条件", "步骤", "下一步", "计划没有变化。", "计划正在等待批准。"},
}

func headingsFor(tag string) headings {
	language, _, _ := strings.Cut(strings.ToLower(tag), "-")
	return languages[language]
}

func (h headings) orEnglish() headings { return cmp.Or(h, languages["en"]) }
