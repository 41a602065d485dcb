package memory

import (
	"time"

	"github.com/deputy/deputy/journal"
	"github.com/deputy/deputy/runtime"
)

// The kinds of a conversation's records, which are also its events.
const (
	kindReceived    = "message:received"
	kindStaff       = "message:staff"
	kindReplied     = "message:replied"
	kindDelivered   = "message:delivered"
	kindUndelivered = "message:undelivered"
	// kindInterrupted holds the tool rounds of a turn that ended without a reply.
	kindInterrupted = "turn:interrupted"
	kindDelayed     = "turn:delayed"
	kindPaused      = "conversation:paused"
	kindResumed     = "conversation:resumed"
	kindNudged      = "conversation:nudged"
)

// posted is the data of a customer's or a member of staff's message.
type posted struct {
	Message   runtime.Message `json:"message"`
	Key       string          `json:"key,omitzero"`
	Staff     string          `json:"staff,omitzero"`
	Via       string          `json:"via,omitzero"`
	MaxReply  int             `json:"maxReply,omitzero"`
	Automatic bool            `json:"automatic,omitzero"`
	Trial     bool            `json:"trial,omitzero"`
	// Turn holds the contexts and limits that it was posted under. SameTurn stands for those of the customer's message before.
	Turn     *runtime.Turn `json:"turn,omitzero"`
	SameTurn bool          `json:"sameTurn,omitzero"`
	// Resumes is set if it ends a pause that followed a failure.
	Resumes bool `json:"resumes,omitzero"`
	// For is the process that means to answer it.
	For string `json:"for,omitzero"`
}

// replied is the data of a reply or an interruption.
type replied struct {
	// Saw is the position of the newest record when the turn began.
	Saw      int               `json:"saw"`
	Text     string            `json:"text,omitzero"`
	Messages []runtime.Message `json:"messages,omitempty"`
	Run      string            `json:"run,omitzero"`
	HandOff  *Takeover         `json:"handOff,omitzero"`
}

// delayed is the data of a delay, which holds for every message before it.
type delayed struct {
	Delay
	Saw int `json:"saw"`
	// Text is for the customer, and Staff for the help desk. Each is set once in a delay.
	Text  string    `json:"text,omitzero"`
	Staff *Takeover `json:"staff,omitzero"`
}

// paused is the data of a pause.
type paused struct {
	By   string    `json:"by"`
	AsOf time.Time `json:"asOf,omitzero"`
	// Lost says why a reply did not reach the customer, if that is the cause, and Key which reply it was.
	Lost string `json:"lost,omitzero"`
	Key  string `json:"key,omitzero"`
}

// resumed is the data of a resumption.
type resumed struct {
	// Reopens has the bot answer what it handed off and staff left unanswered. Older records lack it.
	Reopens bool `json:"reopens,omitzero"`
}

// delivered is the data of a delivery.
type delivered struct {
	ID string `json:"id"`
	// Saw is the position of the newest record when it was sent.
	Saw int `json:"saw"`
	// Part is how many bytes were sent, if more are left.
	Part int `json:"part,omitzero"`
}

// undelivered is the data of a delivery's first failure.
type undelivered struct {
	Cause string `json:"cause"`
}

func decode[T any](record journal.Record, use func(journal.Record, T)) error {
	var data T
	err := record.Decode(&data)
	if err == nil {
		use(record, data)
	}
	return err
}
