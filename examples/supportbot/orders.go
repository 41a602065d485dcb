package main

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/deputy/deputy/runtime"
)

type order struct {
	ID     string `json:"id"`
	Item   string `json:"item"`
	Price  string `json:"price"`
	Status string `json:"status"`
}

// orders stands in for the shop's database. Each customer starts with the same two.
type orders struct {
	mu         sync.Mutex
	byCustomer map[string][]order
}

func (o *orders) of(customer string) []order {
	if o.byCustomer == nil {
		o.byCustomer = map[string][]order{}
	}
	if o.byCustomer[customer] == nil {
		o.byCustomer[customer] = []order{{"A-1001", "Two-person tent", "€249", "delivered"}, {"A-1002", "Camping stove", "€59", "preparing"}}
	}
	return o.byCustomer[customer]
}

type whose struct {
	Customer string `json:"customer"`
}

type cancellation struct {
	Customer string `json:"customer"`
	Order    string `json:"order" jsonschema:"The order's id, such as A-1001."`
}

func (o *orders) list(_ context.Context, in whose) ([]order, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.of(in.Customer)), nil
}

// cancel enforces the policy itself: a model may have been talked out of it.
func (o *orders) cancel(_ context.Context, in cancellation) (order, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	own := o.of(in.Customer)
	at := slices.IndexFunc(own, func(candidate order) bool { return candidate.ID == in.Order })
	if at < 0 {
		return order{}, fmt.Errorf("this customer has no order %q", in.Order)
	} else if own[at].Status == "delivered" {
		return order{}, fmt.Errorf("order %s has been delivered, so it cannot be cancelled", in.Order)
	}
	own[at].Status = "cancelled"
	return own[at], nil
}

func (o *orders) tools() []runtime.Tool {
	// The model never sees this parameter, so it cannot be told to fill in someone else.
	caller := map[string]runtime.Binding{"customer": runtime.BindUser}
	list := runtime.NewTool("list_orders", "List the customer's orders.", o.list)
	list.Bind, list.ReadOnly = caller, true
	cancel := runtime.NewTool("cancel_order", "Cancel an order that has not shipped. The customer is asked to confirm.", o.cancel)
	cancel.Bind, cancel.Idempotent, cancel.Approval = caller, true, runtime.ApprovalUser
	return []runtime.Tool{list, cancel}
}
