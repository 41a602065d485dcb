package memory

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/deputy/deputy/journal"
)

// Outgoing is something for [Config.Deliver] to send: either Text for the customer, or a HandOff for staff.
type Outgoing struct {
	ID, Via string
	Text    string
	HandOff *Takeover

	notice bool // of a delay, which is no reply that the customer could answer
}

// deliver empties the outbox. Each part of a long text is recorded as it goes, so that none is sent twice.
func (j *job) deliver(ctx context.Context) error {
	for {
		var next Outgoing
		var sent delivered
		var failing bool
		err := j.open(ctx, func(v *view) error {
			if len(v.outbox) > 0 {
				next, failing = v.outbox[0], v.undelivered != nil
				sent = delivered{ID: next.ID, Saw: v.head.Position}
				if part := firstPart(next.Text, v.maxReply); len(part) < len(next.Text) {
					next.Text, sent.Part = part, len(part)
				}
			}
			return nil
		})
		switch {
		case err != nil || next.ID == "":
			return err
		case j.config.Deliver == nil:
			return fmt.Errorf("%w: this process cannot deliver through %s", journal.ErrHandBack, next.Via)
		}
		if err := j.config.Deliver(ctx, next); err != nil {
			err = fmt.Errorf("deliver through %s: %w", next.Via, err)
			if failing || ctx.Err() != nil || errors.Is(err, journal.ErrHandBack) {
				return err
			}
			return errors.Join(err, j.record(ctx, kindUndelivered, undelivered{oneLine("The bot could not "+err.Error(), 500)}))
		}
		if err := j.record(ctx, kindDelivered, sent); err != nil {
			return err
		}
	}
}

// firstPart returns at most limit bytes of text, ending where it least disturbs a reader. A limit of 0 is none.
func firstPart(text string, limit int) string {
	if limit <= 0 || len(text) <= limit {
		return text
	}
	for _, gap := range []string{"\n\n", "\n", ". ", "。", " "} {
		if at := strings.LastIndex(text[:limit], gap); at > limit/2 {
			return text[:at+len(gap)]
		}
	}
	for limit = max(limit, utf8.UTFMax); limit < len(text) && !utf8.RuneStart(text[limit]); {
		limit--
	}
	return text[:min(limit, len(text))]
}
