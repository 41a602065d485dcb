package modelerr

import (
	"regexp"
	"strings"
)

var (
	// quotation matches where servers start to repeat the model's output, or the request with its echoed reasoning.
	quotation = regexp.MustCompile(`(?i)failed[_ ]generation|raw=|input_value|['"]input['"]\s*:|at pos \d+|last read:|` +
		`(?:output|generation|generated text)\s*:|<think|<thought|\[THINK|<\|?channel|\{\s*\\?['"]|` + "```")
	maskedKey = regexp.MustCompile(`\S*\*{3,}\S*|\bsk-[\w-]{8,}`)
	// inAddress matches the parts of a URL that may hold credentials.
	inAddress = regexp.MustCompile(`(//)[^/\s"]*@|\?[\w.%-]+=[^\s"]*`)
	// labelledKey and randomWord match what may be a key that is not known.
	labelledKey = regexp.MustCompile(`(?i)((?:key|token|secret|password)(?: provided)?['"]?\s*[:=]\s*|bearer\s+)\S+`)
	randomWord  = regexp.MustCompile(`[\w.-]*[A-Za-z0-9]{20,}[\w.-]*|AIza[\w-]+`)
)

// Scrub returns a message without the key or the credentials in a URL, and only up to where it starts
// to quote the model or one of the private texts. With an empty key, whatever looks like one goes.
func Scrub(message, key string, private ...string) string {
	const maxLength, maxRead, telltale = 500, 64 << 10, 16
	text := inAddress.ReplaceAllString(message[:min(len(message), maxRead)], "$1")
	if key == "" {
		text = randomWord.ReplaceAllStringFunc(labelledKey.ReplaceAllString(text, "$1[key]"), func(word string) string {
			if strings.ContainsAny(word, "0123456789") || strings.HasPrefix(word, "AIza") {
				return "[key]"
			}
			return word
		})
	} else {
		text = regexp.MustCompile(`(^|\b|\W)`+regexp.QuoteMeta(strings.ToValidUTF8(key, ""))+`(\b|\W|$)`).ReplaceAllString(text, "$1[key]$2")
	}
	if len(key) >= 8 {
		text = strings.ReplaceAll(text, key, "[key]")
	}
	text = maskedKey.ReplaceAllString(text, "[key]")
	end := min(len(text), maxLength)
	if strings.Contains(message, "</think") { // the thought may have begun anywhere before
		end = min(end, max(strings.IndexByte(text, ':'), 0))
	}
	if at := quotation.FindStringIndex(text); at != nil {
		end = min(end, at[0])
	}
	for _, secret := range private {
		secret = strings.TrimSpace(secret)
		size := min(len(secret), telltale)
		for i := 0; size > 4 && i < end && i+size <= len(text); i++ {
			if strings.Contains(secret, text[i:i+size]) {
				end = i
			}
		}
	}
	if end < len(text) {
		text = strings.ToValidUTF8(text[:end], "") + "…"
	}
	return strings.Join(strings.Fields(text), " ")
}
