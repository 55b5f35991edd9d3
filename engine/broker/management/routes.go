package management

import (
	"context"
	"encoding/json"
	"net/http"
)

// ListedBinding is a binding with all that identifies it.
type ListedBinding struct {
	Binding

	Source        string          `json:"source"`
	Arguments     json.RawMessage `json:"arguments"`
	PropertiesKey string          `json:"properties_key"`
}

// ArgumentFields returns the fields of an export that describe the binding's arguments and their types.
func (b ListedBinding) ArgumentFields() map[string]json.RawMessage {
	fields := entry{"arguments": b.Arguments}
	fields["properties_key"], _ = json.Marshal(b.PropertiesKey) // Texts always encode.
	markArgumentTypes(fields)
	return fields
}

// Bindings lists all of a virtual host's bindings.
func (c *Client) Bindings(ctx context.Context, vhost string) ([]ListedBinding, error) {
	return get[[]ListedBinding](ctx, c, Path("bindings", vhost))
}

// BindingsTo lists a queue's bindings. For a queue that does not exist, it has only the default exchange's.
func (c *Client) BindingsTo(ctx context.Context, vhost, queue string) ([]ListedBinding, error) {
	return get[[]ListedBinding](ctx, c, Path("queues", vhost, queue, "bindings"))
}

// Exchange is what decides how an exchange routes.
type Exchange struct {
	Name      string                     `json:"name"`
	Type      string                     `json:"type"`
	Arguments map[string]json.RawMessage `json:"arguments"`
}

// Exchanges lists a virtual host's exchanges.
func (c *Client) Exchanges(ctx context.Context, vhost string) ([]Exchange, error) {
	return get[[]Exchange](ctx, c, Path("exchanges", vhost)+"?disable_stats=true&columns=name,type,arguments")
}

// MaxQueues returns how many queues a virtual host may have, if it has such a limit.
func (c *Client) MaxQueues(ctx context.Context, vhost string) (limit int, limited bool, _ error) {
	listed, err := get[[]struct{ Value map[string]int }](ctx, c, Path("vhost-limits", vhost))
	if err != nil || len(listed) == 0 {
		return 0, false, err
	}
	limit, limited = listed[0].Value["max-queues"]
	return limit, limited && limit >= 0, nil
}

// DeletePolicy succeeds also if there is no such policy.
func (c *Client) DeletePolicy(ctx context.Context, vhost, name string) error {
	if err := c.write(ctx, http.MethodDelete, Path("policies", vhost, name), nil); !IsNotFound(err) {
		return err
	}
	return nil
}
