package runtime

type facts map[string]bool

func (f facts) add(text string) float64 { return 0 }
