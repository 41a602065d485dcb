package journal

// Conflict is an [ErrConflict] in its own words.
type Conflict string

func (c Conflict) Error() string { return string(c) }
func (Conflict) Unwrap() error   { return ErrConflict }
