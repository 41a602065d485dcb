package memory

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

const (
	// escalateAfter is how long a customer waits for the model before a help desk's staff are asked to step in.
	escalateAfter = 15 * time.Minute
	// maxCutOff is how many replies may be cut off in one turn. Each costs tokens, and waiting seldom helps.
	maxCutOff = 3
)

// Delay says why a customer is still waiting, while the bot keeps trying.
type Delay struct {
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
}

// failures is what a job knows of the attempts at its turn.
type failures struct {
	since, notBefore time.Time
	last             error
	cutOff           int
	// asked is the customer's newest message at the last attempt. A newer one is tried at once, like any customer's.
	asked    int
	retrying bool
	told     bool
}

// catchUp takes in what is stored, which may come from another process.
func (f *failures) catchUp(v *view) {
	if f.since.IsZero() {
		if f.since = time.Now(); v.delay != nil {
			f.since, f.asked = v.delay.Since, min(v.asked, v.delayed)
		}
	}
	f.retrying, f.asked, f.told = f.asked == v.asked, v.asked, v.delay != nil
}

// mayRetry notes a failure, and reports whether another attempt can help.
func (f *failures) mayRetry(err error) bool {
	if f.last, f.notBefore = err, time.Now().Add(backoff(f.since, err)); isOutage(err) {
		return true
	}
	f.cutOff++
	return runtime.Retryable(err) && f.cutOff < maxCutOff
}

// watch tells the customer when the model has been silent or down for too long. The attempt goes on regardless.
// It interrupts the wait for a slot if the process is stopping, or if waiting turns would crowd out new ones.
func (j *job) watch(ctx context.Context, turn Turn, silence *silence, done <-chan struct{}, interrupt context.CancelCauseFunc) {
	for stopping := j.claim.Stopping(); ; {
		select {
		case <-done:
			return
		case <-stopping:
			stopping = nil
			interrupt(journal.ErrHandBack)
		case <-silence.timer.C:
			silence.again()
			if err := errors.Join(j.tell(ctx, turn), j.deliver(ctx)); err != nil {
				j.config.Logger.DebugContext(ctx, "could not yet tell a customer of a delay", "conversation", j.claim.Key().ID(), "error", err)
			} else if j.retries.waiting.Load() > int64(max(j.config.Concurrency/2, 1)) {
				interrupt(journal.ErrHandBack)
			}
		}
	}
}

var errSilent = errors.New("the model has sent nothing")

// tell records the delay. The customer reads of it once, however often they write meanwhile.
func (j *job) tell(ctx context.Context, turn Turn) error {
	data, news := delayed{Saw: turn.Saw, Delay: Delay{j.failures.since, couldNotAnswer(cmp.Or(j.failures.last, errSilent))}}, false
	err := j.open(ctx, func(v *view) error {
		if v.delay == nil {
			data.Text = j.config.Fallback
		} else if v.via != "" && !v.escalated && time.Since(v.delay.Since) >= escalateAfter {
			data.Staff = handOff(Takeover{Failed: true, Summary: data.Cause}, turn.History)
		}
		news = v.asked > v.answered && (v.asked > v.delayed || data.Staff != nil)
		return nil
	})
	if !news {
		return err
	}
	_, err = j.claim.Update(ctx, func(records []journal.Record) (journal.Record, error) {
		if takenOver(records, turn) {
			return journal.Record{}, ErrPaused
		}
		return journal.NewRecord(kindDelayed, data)
	})
	if err == nil && data.Text != "" {
		j.failures.told = true
		j.config.Logger.WarnContext(ctx, "a customer is waiting for the model", "conversation", j.claim.Key().ID(), "error", data.Cause)
	}
	return err
}
