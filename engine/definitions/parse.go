package definitions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// MaxBytes is the size of the largest document that is read.
const MaxBytes = 256 << 20

// Parse reads an export, or a file written by hand in that form. It leaves out
// this tool's own queues, exchanges and policies, and their bindings. The error names every
// faulty object, and quotes no value.
func Parse(data []byte) (*Document, error) {
	top, err := decode(data)
	if err != nil {
		return nil, err
	}
	p := parser{doc: &Document{Header: top.Clone()}, seen: map[Key]Object{}}
	found := false
	for _, kind := range kinds {
		if kind == KindOperatorPolicy {
			continue // Read with the parameters.
		}
		section := schemas[kind].section
		delete(p.doc.Header, section)
		if top.Has(section) {
			found = true
			p.readSection(kind, top[section])
		}
	}
	if !found {
		return nil, errors.New(`the JSON has no definitions, such as "queues" or "vhosts". Use a file exported from RabbitMQ`)
	}
	if len(p.errs) > 0 {
		return nil, errors.Join(p.errs...)
	}
	return p.doc, nil
}

// UnknownSections returns the top-level lists that no stock broker imports.
func (d *Document) UnknownSections() []string {
	return d.Header.KeysWhere(func(key string) bool {
		list, _ := d.Header[key].([]any)
		return len(list) > 0
	})
}

type parser struct {
	doc  *Document
	seen map[Key]Object
	errs []error
}

func (p *parser) readSection(kind Kind, section any) {
	name := schemas[kind].section
	entries, ok := section.([]any)
	if !ok {
		p.errs = append(p.errs, fmt.Errorf("%q is %s. Make it a list of objects", name, shapeOf(section)))
	}
	for i, entry := range entries {
		for _, fault := range p.readEntry(kind, asTable(entry)) {
			p.errs = append(p.errs, fmt.Errorf("entry %d of %q %s", i+1, name, fault))
		}
	}
}

func (p *parser) readEntry(kind Kind, fields Table) (faults []string) {
	if fields == nil {
		return []string{"is not an object. Correct or remove the entry"}
	}
	o := normalise(Object{kind, fields})
	if faults := o.faults(); len(faults) > 0 {
		return faults
	}
	if o.isOwn() {
		p.countCompanion(o)
		return nil
	}
	key := o.Key()
	if earlier, repeated := p.seen[key]; !repeated {
		p.seen[key] = o
		p.doc.Objects = append(p.doc.Objects, o)
	} else if len(Compare(o, earlier)) > 0 {
		return []string{fmt.Sprintf("defines %s again, differently. Remove one of the two entries", key)}
	}
	return nil
}

func (p *parser) countCompanion(o Object) {
	if o.Kind != KindQueue || !strings.HasPrefix(o.Name(), broker.JournalPrefix) {
		return
	}
	if p.doc.Companions == nil {
		p.doc.Companions = map[string]int64{}
	}
	p.doc.Companions[o.Vhost()]++
}

func decode(data []byte) (Table, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the definitions are larger than %d MiB. Split them by vhost", MaxBytes>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	// The JSON decoder would replace stray bytes, and so rename objects.
	if err != nil || !utf8.Valid(text) {
		return nil, errors.New("the definitions are not UTF-8 text. Decompress the file, or save it as UTF-8")
	}

	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var top any
	var syntax *json.SyntaxError
	switch err := decoder.Decode(&top); {
	case errors.As(err, &syntax):
		return nil, notJSON(text, syntax.Offset-1, syntax.Error())
	case errors.Is(err, io.EOF):
		return nil, errors.New("the definitions are empty. Export them again")
	case err != nil:
		return nil, notJSON(text, int64(len(text)), "the text ends too soon")
	}
	if rest := bytes.TrimSpace(text[decoder.InputOffset():]); len(rest) > 0 {
		return nil, notJSON(text, decoder.InputOffset(), "more text follows the closing brace")
	}
	if shapeOf(top) != anObject {
		return nil, errors.New("the definitions are not a JSON object. Use a file exported from RabbitMQ")
	}
	return asTable(top), nil
}

func notJSON(text []byte, offset int64, cause string) error {
	before := text[:min(max(offset, 0), int64(len(text)))]
	line := bytes.Count(before, []byte("\n")) + 1
	column := utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]) + 1
	return fmt.Errorf("the definitions are not valid JSON at line %d, column %d: %s. Correct the file, or export it again", line, column, cause)
}
