package crontab

import (
	"net/mail"
	"regexp"
	"strings"
	"sync"
)

// Mail says where a job's output is mailed.
type Mail struct {
	// To is empty for no mail, and From for the job's user.
	To   []string
	From string
	// OnlyOnFailure is the option -n.
	OnlyOnFailure bool
}

// address is a user's name, with or without a domain. sendmail would take other text for an option, a file or a program.
var address = onFirstUse(`^[\pL\pN_][\pL\pN_.+%='-]*(@[\pL\pN][\pL\pN_.-]*)?$`)

// onFirstUse spares every process the 100 KB or more that a pattern with all of Unicode's letters takes.
func onFirstUse(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

const maxAddress = 320

// parseAddresses returns those of a list that are valid, and whether all were.
func parseAddresses(list string) (addresses []string, ok bool) {
	words := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || r == ' ' || r == '\t' })
	if strings.Contains(list, "<") {
		named, err := mail.ParseAddressList(list)
		if err != nil {
			return nil, false
		}
		words = nil
		for _, one := range named {
			words = append(words, one.Address)
		}
	}
	for _, word := range words {
		if len(word) <= maxAddress && address().MatchString(word) {
			addresses = append(addresses, word)
		}
	}
	return addresses, len(addresses) == len(words)
}

// A bad address costs the mail, and not the jobs, as in cron.
func (p *parser) setMailTo(list string) {
	var ok bool
	if p.mail.To, ok = parseAddresses(list); !ok {
		p.warn("some of MAILTO is not an address, and gets no mail; write it as in MAILTO=root,ops@example.com")
	}
}

func (p *parser) setMailFrom(value string) {
	p.mail.From = ""
	if from, ok := parseAddresses(value); !ok || len(from) > 1 {
		p.warn("MAILFROM is not one address, so mail comes from the job's user; write it as in MAILFROM=cron@example.com")
	} else if len(from) == 1 {
		p.mail.From = from[0]
	}
}
