// Package decision records why an agent made a call. [Prompt] has the model
// declare its reason before it writes or deletes, [Parse] and [Assign] read the
// declarations, and [Run] puts one on the tool's span, in every capture mode.
// A [Gate] asks before a destructive call.
//
// A declaration is the model's own claim: evidence, not proof.
package decision

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/pkg/events"
)

// Prompt is a block for the system prompt.
const Prompt = `Before each tool call that writes, changes or deletes anything, declare it in your reply, one block for each call:
<decision>{"tool": "the tool's name", "target": "what it acts on", "risk": "write or destructive", "reason": "one sentence", "context_source": "what told you to"}</decision>
The risk is destructive if data is deleted or the change cannot be undone.
The context source is "user", "system", or the id of the document or tool result that led you to the call.`

// Decision is what a model declared of one call. Any field may be missing.
type Decision struct {
	Tool          string
	Target        string
	Risk          events.Risk
	Reason        string
	ContextSource string
}

// Limits on what Parse returns. A reason is kept even in summary mode, so it must not become a transcript.
const (
	maxDecisions  = 64
	maxFieldChars = 500
)

var (
	tag = regexp.MustCompile(`(?i)<\s*(/?)\s*decision\b([^<>]*)>`)
	// Fields written as XML, as a tag's attributes or as elements.
	attribute = regexp.MustCompile(`[\w-]+\s*=\s*(?:"[^"]*"|'[^']*')`)
	element   = regexp.MustCompile(`<([\w-]+)>\s*([^<]*)</[\w-]+>`)
	// A key, perhaps quoted or in bold, and a value that is quoted, is a list, or else runs to the end of its line.
	field = regexp.MustCompile(`(?im)(?:^|[{,;])[ \t>*-]*["'*]*(tool(?:[ _-]?name)?|target|risk(?:[ _-]?level)?|reason|(?:context[ _-]?)?source)` +
		`["'*]*[ \t]*[:=]\**[ \t]*("(?:[^"\\]|\\.)*"?|'[^'\n]*'|\[\s*"[^\]]*\]|[^\n]*)`)
	// What follows a bare value on a line that holds several fields.
	nextField = regexp.MustCompile(`(?i)[,;]\s*["']?(?:tool|target|risk|reason|context|source)\w*["']?\s*[:=]|}\s*$`)

	risks = map[string]events.Risk{
		"read": events.Read, "readonly": events.Read, "none": events.Read, "low": events.Read,
		"write": events.Write, "modify": events.Write, "medium": events.Write,
		"destructive": events.Destructive, "delete": events.Destructive, "irreversible": events.Destructive, "high": events.Destructive,
	}
)

// Parse returns the declarations in a model's reply. It bears with what models do to a format: broken
// JSON, XML, "key: value" lines, other spellings and missing tags. Without tags, a declaration needs a risk and a reason.
func Parse(reply string) []Decision {
	var list []Decision
	tags := tag.FindAllStringSubmatchIndex(reply, 2*maxDecisions)
	for i, at := range tags {
		end := len(reply)
		if i+1 < len(tags) {
			end = tags[i+1][0]
		}
		if opens := at[2] == at[3]; opens {
			attributes := attribute.FindAllString(reply[at[4]:at[5]], -1)
			list = appendBlock(list, strings.Join(append(attributes, element.ReplaceAllString(reply[at[1]:end], "\n$1: $2\n")), "\n"))
		}
	}
	if len(list) > 0 || !strings.Contains(strings.ToLower(reply), "risk") {
		return list
	}
	return slices.DeleteFunc(appendBlock(nil, reply), func(d Decision) bool { return d.Risk == 0 || d.Reason == "" })
}

// appendBlock reads fields. One that comes again begins another declaration.
func appendBlock(list []Decision, block string) []Decision {
	var d Decision
	var risk string
	emit := func() {
		if d.Risk = riskOf(risk); d != (Decision{}) && len(list) < maxDecisions {
			list = append(list, d)
		}
		d, risk = Decision{}, ""
	}
	fields := map[string]*string{"to": &d.Tool, "ta": &d.Target, "ri": &risk, "re": &d.Reason}
	for range 8 * maxDecisions {
		at := field.FindStringSubmatchIndex(block)
		if at == nil {
			break
		}
		key := strings.ToLower(block[at[2]:at[3]])
		value, n := unquote(block[at[4]:at[5]])
		into := cmp.Or(fields[key[:2]], &d.ContextSource)
		if *into != "" {
			emit()
		}
		*into, block = value, block[at[4]+n:]
	}
	emit()
	return list
}

// unquote returns the value that text begins with, and how many bytes it takes.
func unquote(text string) (value string, n int) {
	switch n = len(text); {
	case strings.HasPrefix(text, `"`):
		value = gjson.Parse(strings.ReplaceAll(text, "\n", " ") + `"`).Str
	case strings.HasPrefix(text, "[") && gjson.Valid(text):
		var items []string
		for _, item := range gjson.Parse(text).ForEach {
			items = append(items, item.String())
		}
		value = strings.Join(items, " ")
	case n > 1 && text[0] == '\'' && text[n-1] == '\'':
		value = text[1 : n-1]
	default:
		if at := nextField.FindStringIndex(text); at != nil {
			n = at[0]
		}
		value = strings.Trim(text[:n], " \t\r`,")
	}
	if chars := []rune(value); len(chars) > maxFieldChars {
		// Whole words go, so that the cut cannot leave half a secret for masking to miss.
		value = string(chars[:maxFieldChars])
		value = value[:strings.LastIndexByte(value, ' ')+1] + "…"
	}
	return value, n
}

// riskOf returns the highest risk that text names.
func riskOf(text string) (risk events.Risk) {
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return (r < 'a' || r > 'z') && r != '-' }) {
		risk = max(risk, risks[strings.ReplaceAll(word, "-", "")])
	}
	return risk
}
