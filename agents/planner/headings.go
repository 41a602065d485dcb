package planner

import "strings"

// headings are a plan's own words in one language. Without them a plan has only its layout.
type headings struct{ constraints, steps, next string }

var languages = map[string]headings{
	"ar": {"القيود", "الخطوات", "الإجراء التالي"},
	"de": {"Vorgaben", "Schritte", "Als Nächstes"},
	"en": {"Constraints", "Steps", "Next action"},
	"es": {"Condiciones", "Pasos", "Siguiente acción"},
	"fr": {"Contraintes", "Étapes", "Prochaine action"},
	"hi": {"शर्तें", "चरण", "अगला कदम"},
	"it": {"Vincoli", "Passaggi", "Prossima azione"},
	"ja": {"条件", "手順", "次のアクション"},
	"ko": {"조건", "단계", "다음 할 일"},
	"nl": {"Randvoorwaarden", "Stappen", "Volgende actie"},
	"pl": {"Ograniczenia", "Kroki", "Następne działanie"},
	"pt": {"Restrições", "Passos", "Próxima ação"},
	"ru": {"Ограничения", "Шаги", "Следующее действие"},
	"tr": {"Kısıtlar", "Adımlar", "Sonraki adım"},
	"zh": {"限制条件", "步骤", "下一步"},
}

func headingsFor(tag string) headings {
	language, _, _ := strings.Cut(strings.ToLower(tag), "-")
	return languages[language]
}
