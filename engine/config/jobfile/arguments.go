package jobfile

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

var fraction = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

// argument reads a queue argument's value, whose type no setting fixes. Text in quotes
// is a string. Other text has the type that it shows once its variables are filled in.
func (d *decoder) argument(written ast.Node, at place) (json.RawMessage, bool) {
	node := d.resolve(written, at)
	if node == nil {
		return nil, false
	}
	if node.Type() == ast.NullType {
		return json.RawMessage("null"), true
	}
	text, ok := d.text(node, at)
	tag, isTagged := written.(*ast.TagNode)
	kind := node.GetToken().Type
	isString := isTagged && tag.Start.Value == "!!str" || kind == token.SingleQuoteType || kind == token.DoubleQuoteType || node.Type() == ast.LiteralType

	var value any = text
	switch number, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64); {
	case isString:
	case err == nil:
		value = number
	case strings.EqualFold(text, "true"), strings.EqualFold(text, "false"):
		value = strings.EqualFold(text, "true")
	case fraction.MatchString(text):
		value = json.Number(text) // Validation refuses it, in the same words for every front end.
	}
	encoded, err := json.Marshal(value)
	return encoded, ok && err == nil
}
