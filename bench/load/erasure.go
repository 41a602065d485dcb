package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const megabyte = 1e6

func erasure(ctx context.Context) error {
	fmt.Println("| Erased | Store | Time | Written |\n|---|---|---|---|")
	return errors.Join(withRig(ctx, setup{window: ordinaryWindow}, eraseOne), withRig(ctx, setup{window: ordinaryWindow}, expireAll))
}

// eraseOne erases a conversation whose ten turns are spread over the whole store.
func eraseOne(r *rig) error {
	const turns, secret = 10, "TO-BE-ERASED"
	for turn, others := 1, 0; turn <= turns; turn++ {
		if err := r.say("ann", secret); err != nil {
			return err
		}
		for ; r.storeBytes() < int64(turn**factor)*13*megabyte/turns; others += 16 {
			if err := r.converse(others, others+16); err != nil {
				return err
			}
		}
	}
	written, err := r.settle()
	if err != nil {
		return err
	}
	return r.measure("A conversation of 10 turns", secret, written, func() error {
		_, err := r.send("DELETE /api/conversations/c", "", "", "X-User-Id", "ann")
		return err
	})
}

// expireAll starts the server again, with a retention that every conversation is past.
func expireAll(r *rig) error {
	count := 6000 * *factor
	if err := r.converse(0, count); err != nil {
		return err
	} else if _, err := r.settle(); err != nil {
		return err
	}
	r.stop()
	return r.measure(fmt.Sprintf("%d conversations, by retention", count), question, 0, func() error {
		if err := r.serve(time.Second); err != nil {
			return err
		}
		for ; r.ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			if page, err := r.send("GET /api/conversations?limit=1", "", ""); err != nil || strings.Contains(page, `"conversations":[]`) {
				return err
			}
		}
		return r.ctx.Err()
	})
}

const question = "Where is my order?"

func (r *rig) say(user, text string) error {
	_, err := r.send("POST /api/conversations/c/messages", `{"content":"`+text+`"}`, "Anything else?", "X-User-Id", user)
	return err
}

// converse has each of the numbered users hold a conversation of one turn.
func (r *rig) converse(from, to int) error {
	var group errgroup.Group
	group.SetLimit(16)
	for user := from; user < to; user++ {
		group.Go(func() error { return r.say(fmt.Sprint(user), question) })
	}
	return group.Wait()
}

// settle waits until the server has stopped writing, and returns [rig.written].
func (r *rig) settle() (int64, error) {
	for before := int64(-1); ; time.Sleep(time.Second) {
		now, err := r.written()
		if err != nil || now == before {
			return now, err
		}
		before = now
	}
}

// measure prints how long it takes until no file holds the text, and how much more than before the server has then written.
func (r *rig) measure(what, text string, before int64, erase func() error) error {
	if !r.filesHold(text) {
		return fmt.Errorf("the store does not hold %q", text)
	}
	size, began := r.storeBytes(), time.Now()
	if err := erase(); err != nil {
		return err
	}
	for r.filesHold(text) && r.ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	took := time.Since(began)
	after, err := r.settle()
	if err := errors.Join(r.ctx.Err(), err); err != nil {
		return err
	}
	fmt.Printf("| %s | %.0f MB | %.2f s | %.1f MB |\n", what, float64(size)/megabyte, took.Seconds(), float64(after-before)/megabyte)
	return nil
}

// written is what the server has caused to be sent to the disk, by the kernel's count.
func (r *rig) written() (total int64, err error) {
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", r.pid))
	if _, rest, _ := strings.Cut(string(counters), "\nwrite_bytes:"); err == nil {
		_, err = fmt.Sscan(rest, &total)
	}
	return total, err
}

// eachFile skips the files that the server removes meanwhile.
func (r *rig) eachFile(visit func(path string, size int64)) {
	_ = filepath.Walk(filepath.Join(r.dir, "data"), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(path, info.Size())
		}
		return nil
	})
}

func (r *rig) storeBytes() (total int64) {
	r.eachFile(func(_ string, size int64) { total += size })
	return total
}

func (r *rig) filesHold(text string) (found bool) {
	r.eachFile(func(path string, _ int64) {
		if !found {
			content, _ := os.ReadFile(path)
			found = bytes.Contains(content, []byte(text))
		}
	})
	return found
}
