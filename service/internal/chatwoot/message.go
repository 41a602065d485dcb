package chatwoot

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/deputy/deputy/memory"
	"github.com/deputy/deputy/runtime"
)

// maxDetailBytes keeps what a channel adds to a message from crowding out the message.
const maxDetailBytes = 8 << 10

type message struct {
	ID          int64        `json:"id"`
	Content     string       `json:"content"`
	Type        string       `json:"message_type"`
	Private     bool         `json:"private"`
	Sender      party        `json:"sender"`
	Attachments []attachment `json:"attachments"`
	Attributes  attributes   `json:"content_attributes"`
}

type attributes struct {
	Email struct {
		Subject   string `json:"subject"`
		InReplyTo string `json:"in_reply_to"`
		AutoReply bool   `json:"auto_reply"`
	} `json:"email"`
	// Echo is set on what staff wrote in the channel's own app, which has no sender.
	Echo bool `json:"external_echo"`
	// Error says why the channel did not take an outgoing message.
	Error string                    `json:"external_error"`
	Rest  map[string]jsontext.Value `json:",embed"`
}

type attachment struct {
	Type       string         `json:"file_type"`
	URL        string         `json:"data_url"`
	Title      string         `json:"fallback_title"`
	Latitude   float64        `json:"coordinates_lat"`
	Longitude  float64        `json:"coordinates_long"`
	Transcript string         `json:"transcribed_text"`
	Meta       jsontext.Value `json:"meta"`
}

func (m message) fromCustomer() bool { return m.Type == "incoming" && !m.Private }

func (m message) fromStaff() bool {
	return m.Type == "outgoing" && !m.Private && (m.Sender.Type == "user" || m.Attributes.Echo)
}

func (m message) fromBot() bool {
	return m.Type == "outgoing" && !m.Private && m.Sender.Type == "agent_bot"
}

// post is all that the message carries. What only goes with the customer's words is attached, so that "approve" stays one word.
func (m message) post() memory.Post {
	mail := m.Attributes.Email
	post := memory.Post{Text: strings.TrimSpace(m.Content), Key: strconv.FormatInt(m.ID, 10), Via: via, Automatic: mail.AutoReply}
	switch {
	case mail.Subject == "":
	case mail.InReplyTo == "" || post.Text == "":
		post.Text = "Subject: " + mail.Subject + "\n\n" + post.Text
	default:
		post.Files = append(post.Files, runtime.FileData("subject of this mail", "text/plain", []byte(mail.Subject)))
	}
	for _, a := range m.Attachments {
		a.addTo(&post)
	}
	if m.fromStaff() {
		said := runtime.Message{Text: post.Text, Images: post.Images, Files: post.Files}
		post.Staff, post.Text, post.Images, post.Files = cmp.Or(m.Sender.Name, "staff"), cmp.Or(said.AsText(), "[No text]"), nil, nil
	} else if details := m.Attributes.details(); details != nil {
		post.Files = append(post.Files, runtime.FileData("details from the channel", "text/plain", details))
	}
	post.Text = strings.TrimSpace(post.Text)
	return post
}

// details are the attributes that say something, such as the advertisement or the story that a customer is answering.
func (a attributes) details() []byte {
	maps.DeleteFunc(a.Rest, func(name string, value jsontext.Value) bool {
		plumbing := strings.HasPrefix(name, "in_reply_to") || strings.HasPrefix(name, "external_") || name == "cc_email" || name == "bcc_email"
		return plumbing || value.Kind() == 'n'
	})
	details, err := json.Marshal(a.Rest, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if len(a.Rest) == 0 || err != nil {
		return nil
	}
	return []byte(strings.ToValidUTF8(string(details[:min(len(details), maxDetailBytes)]), ""))
}

// addTo passes on a file by its address. Deputy does not fetch it: a model's provider may.
func (a attachment) addTo(post *memory.Post) {
	address, err := url.Parse(a.URL)
	switch linked := err == nil && (address.Scheme == "https" || address.Scheme == "http"); {
	case a.Type == "location":
		post.Text += fmt.Sprintf("\n[A location: %s]", join(a.Title, fmt.Sprint(a.Latitude, ", ", a.Longitude)))
	case a.Type == "contact":
		post.Text += fmt.Sprintf("\n[A contact: %s]", join(a.Title, strings.Trim(strings.TrimPrefix(string(a.Meta), "null"), "{}")))
	case a.Transcript != "":
		post.Text += fmt.Sprintf("\n[A recording, transcribed: %s]", a.Transcript)
	case a.Type == "image" && linked:
		post.Images = append(post.Images, runtime.Image{URL: a.URL})
	case a.Type == "file" && linked:
		post.Files = append(post.Files, runtime.File{Name: path.Base(address.Path), URL: a.URL})
	case a.Type == "fallback" || a.Type == "share" || a.Type == "embed":
		post.Text += fmt.Sprintf("\n[A link: %s]", join(a.Title, a.URL))
	default:
		post.Text += fmt.Sprintf("\n[An attachment (%.20s), which the bot cannot open]", a.Type)
	}
}

func join(first, second string) string { return strings.TrimSpace(first + " " + second) }
