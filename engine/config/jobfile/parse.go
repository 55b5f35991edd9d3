package jobfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The parser's time is quadratic in a mapping's length, and it keeps each entry's
// whole path, so length, nesting and keys are limited before it runs.
const (
	maxFileBytes = 1 << 20
	maxEntries   = 20_000
	maxNesting   = 8
	maxIndent    = 40
	maxKeyBytes  = 300
)

// strayNoBreakSpace finds one where YAML needs a space: in the indentation, or after a key.
var strayNoBreakSpace = regexp.MustCompile(`^[ -]*(\w+:)?\x{a0}`)

// parse returns the root of the file's one document. The caller adds the file's name to an error.
func parse(text []byte) (ast.Node, *Error) {
	if len(text) > maxFileBytes {
		return nil, &Error{Problem: "is larger than 1 MiB. Use patterns in place of long lists"}
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.Contains(line, []byte{0}) {
			return nil, &Error{Line: number, Problem: "is not UTF-8 text. Save the file as UTF-8"}
		}
		if strayNoBreakSpace.Match(line) {
			return nil, &Error{Line: number, Problem: "has a no-break space, which is common in text copied from a web page. Retype the spaces on this line"}
		}
	}
	// The lexer counts a CRLF after a comment as two lines.
	tokens := lexer.Tokenize(strings.ReplaceAll(string(text), "\r\n", "\n"))
	if problem := checkLimits(tokens); problem != nil {
		return nil, problem
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, syntaxError(err)
	}
	return onlyDocument(file)
}

func checkLimits(tokens token.Tokens) *Error {
	entries, nesting := 0, 0
	for _, t := range tokens {
		tooDeep := false
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			entries++
			nesting++
			tooDeep = nesting > maxNesting
		case token.SequenceEndType, token.MappingEndType:
			nesting = max(0, nesting-1)
		case token.SequenceEntryType, token.MappingKeyType:
			entries++
			tooDeep = t.Position.Column > maxIndent
		case token.MappingValueType:
			entries++
			if t.Prev != nil && len(t.Prev.Value) > maxKeyBytes {
				return &Error{Line: t.Position.Line, Problem: fmt.Sprintf("has a key longer than %d bytes. Shorten the key", maxKeyBytes)}
			}
			tooDeep = nesting == 0 && t.Prev != nil && t.Prev.Position.IndentNum > maxIndent
		case token.CollectEntryType, token.TagType, token.AnchorType, token.DocumentHeaderType:
			entries++
		}
		if tooDeep {
			return &Error{Line: t.Position.Line, Problem: "is nested far deeper than any setting. Check the indentation, brackets and dashes"}
		}
		if entries > maxEntries {
			return &Error{Problem: fmt.Sprintf("has more than %d keys and list items. Use patterns in place of long lists", maxEntries)}
		}
	}
	return nil
}

// The parser ends a few messages with a piece of the input.
var quotedInput = regexp.MustCompile(`(?s)(escape character|tag character|YAML version) ["'].*|(header option):.*`)

// syntaxError keeps the parser's message, but not the excerpt that it prints.
func syntaxError(err error) *Error {
	const remedy = ". Indent with spaces, put a space after each colon, and put single quotes around a value with symbols in it"
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return &Error{Problem: "is not valid YAML" + remedy}
	}
	cause := strings.ReplaceAll(quotedInput.ReplaceAllString(syntax.GetMessage(), "$1$2"), "'\t'", "TAB")
	return &Error{Line: syntax.GetToken().Position.Line, Problem: "is not valid YAML (" + cause + ")" + remedy}
}

func onlyDocument(file *ast.File) (ast.Node, *Error) {
	var root ast.Node
	for _, document := range file.Docs {
		switch {
		case document.Body == nil || document.Body.Type() == ast.DirectiveType:
		case root != nil:
			return nil, &Error{Line: lineOf(document.Body), Problem: "starts a second YAML document. Keep one job in each file"}
		default:
			root = document.Body
		}
	}
	if root == nil {
		return nil, &Error{Problem: "is empty. For an example, run rabbitmq-backup backup --help"}
	}
	return root, nil
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// aliases maps each alias to the value that it stands for. An anchor is known
// only after its value, so no value can contain itself.
type aliases struct {
	anchors map[string]ast.Node
	targets map[*ast.AliasNode]ast.Node
}

func (a aliases) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.AnchorNode:
		ast.Walk(a, node.Value)
		a.anchors[node.Name.GetToken().Value] = node.Value
		return nil
	case *ast.AliasNode:
		a.targets[node] = a.anchors[node.Value.GetToken().Value]
	}
	return a
}
