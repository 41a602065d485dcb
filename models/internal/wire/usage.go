package wire

import "github.com/deputy/deputy/runtime"

// ReadUsage reads token counts under any of the names that OpenAI's two formats and their imitators use.
func ReadUsage(c *Cursor, usage *runtime.Usage) {
	var u runtime.Usage
	var total int
	read := func(name []byte) {
		switch string(name) {
		case "cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens":
			u.Cached = max(u.Cached, c.Int())
		case "cache_write_tokens", "cache_creation_input_tokens":
			u.CacheWrite = max(u.CacheWrite, c.Int())
		case "reasoning_tokens":
			u.Reasoning = c.Int()
		}
	}
	for name := range c.Fields {
		switch string(name) {
		case "prompt_tokens", "input_tokens":
			u.Input = max(u.Input, c.Int())
		case "completion_tokens", "output_tokens":
			u.Output = max(u.Output, c.Int())
		case "total_tokens":
			total = c.Int()
		case "prompt_tokens_details", "completion_tokens_details", "input_tokens_details", "output_tokens_details":
			for name := range c.Fields {
				read(name)
			}
		default:
			read(name)
		}
	}
	// xAI and Gemini bill reasoning as output, but count it only in the total.
	if hidden := total - u.Input - u.Output; hidden > 0 && u.Input > 0 {
		u.Output, u.Reasoning = u.Output+hidden, max(u.Reasoning, hidden)
	}
	if u.Input+u.Output > 0 {
		*usage = u
	}
}
