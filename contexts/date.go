package contexts

import (
	"cmp"
	"context"
	"time"
)

// DateName names the context that tells the date. An agent that has none of that name gets [Date] for the machine's zone.
const DateName = "date"

// Date tells today's date in a time zone, or in the machine's if that is nil.
// It leaves out the time of day, so that a retried request is the same request.
func Date(zone *time.Location) Context {
	return Context{Name: DateName, Priority: PriorityDate, Volatile: true, Compute: func(context.Context) (string, string, error) {
		now := time.Now().In(cmp.Or(zone, time.Local))
		name := now.Location().String()
		if now.Location() == time.Local {
			name = now.Format("MST")
		}
		return now.Format("(For reference, today is Monday, 2 January 2006. Time zone: ") + name + now.Format(", UTC-07:00.)"), "", nil
	}}
}
