package chatwoot

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const signatureWindow = 5 * time.Minute

// verify checks that a webhook was signed with secret, within five minutes of now.
func verify(secret string, header http.Header, body []byte) error {
	timestamp := header.Get("X-Chatwoot-Timestamp")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(timestamp + "."))
	mac.Write(body)
	if !hmac.Equal([]byte(header.Get("X-Chatwoot-Signature")), []byte("sha256="+hex.EncodeToString(mac.Sum(nil)))) {
		return errors.New("the signature is missing or wrong: use the bot's webhook secret, on Chatwoot 4.13 or later")
	}
	if seconds, err := strconv.ParseInt(timestamp, 10, 64); err != nil || time.Since(time.Unix(seconds, 0)).Abs() > signatureWindow {
		return errors.New("the timestamp is more than five minutes off: check both clocks")
	}
	return nil
}

// party is an account, a contact, a member of staff or a bot.
type party struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	Type string `json:"type"`
}

// conversation is a conversation as a webhook shows it. ID is the one that the API takes.
type conversation struct {
	ID        int64   `json:"id"`
	Status    string  `json:"status"`
	UpdatedAt float64 `json:"updated_at"` // in seconds
	Meta      struct {
		Contact party `json:"sender"`
	} `json:"meta"`
	Channel    string `json:"channel"`
	Attributes struct {
		Type string `json:"type"`
	} `json:"additional_attributes"`
}

// pending reports whether the conversation is the bot's to answer.
func (c conversation) pending() bool { return c.Status == "pending" }

// channelLimits are the longest messages that channels take. Chatwoot accepts longer ones, and then fails to send them.
var channelLimits = map[string]int{
	"Channel::Instagram": 1000, "Channel::TwilioSms": 1600, "Channel::FacebookPage": 2000, "Channel::Line": 2000,
	"Channel::Whatsapp": 4096, "Channel::Telegram": 4096, "Channel::Tiktok": 6000,
}

// maxReply is in bytes, and leaves a tenth for what [defuse] and Chatwoot's own formatting add.
func (c conversation) maxReply() int {
	const anyChannel = 150_000
	if c.Attributes.Type == "instagram_direct_message" { // through a Facebook page
		c.Channel = "Channel::Instagram"
	}
	return cmp.Or(channelLimits[c.Channel], anyChannel) * 9 / 10
}

// asOf is when the conversation was in this state, if the webhook says.
func (c conversation) asOf() time.Time {
	if c.UpdatedAt == 0 {
		return time.Time{}
	}
	return time.UnixMicro(int64(c.UpdatedAt * 1e6)).UTC()
}

// event is a webhook. Only those whose name starts with "message_" hold a message.
type event struct {
	Name         string       `json:"event"`
	Account      party        `json:"account"`
	Conversation conversation `json:"conversation"`
	message
}

// parse reads a webhook. The event of a conversation has that conversation at its top level.
func parse(body []byte) (e event, err error) {
	lenient := jsontext.AllowInvalidUTF8(true)
	if err = json.Unmarshal(body, &e, lenient); err == nil && strings.HasPrefix(e.Name, "conversation_") && e.Conversation.ID == 0 {
		err = json.Unmarshal(body, &e.Conversation, lenient)
	}
	return e, err
}
