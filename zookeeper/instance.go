package zookeeper

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Instance is one process of a service, as Curator's ServiceInstance is.
type Instance struct {
	// Name is the service's. ID tells its instances apart.
	Name, ID string
	Address  string
	// A port of zero is none.
	Port, SSLPort int
	// Payload is any JSON, or nil. For Java to read an object as a class, it needs the class's name in "@class".
	Payload json.RawMessage
	// URISpec is a template for [Instance.URI], such as "{scheme}://{address}:{port}".
	URISpec string
	// Disabled instances are listed, but ask for no traffic. Curator's ServiceProvider leaves them out.
	Disabled   bool
	Registered time.Time
	// Type is Curator's ServiceType: DYNAMIC or DYNAMIC_SEQUENTIAL, which go with their session, or STATIC or PERMANENT.
	Type string
}

const dynamic = "DYNAMIC"

// storedInstance is what Curator's JsonInstanceSerializer writes. Like json.Number, it also reads a number in quotes.
type storedInstance struct {
	Name       string          `json:"name"`
	ID         string          `json:"id"`
	Address    string          `json:"address"`
	Port       *json.Number    `json:"port"`
	SSLPort    *json.Number    `json:"sslPort"`
	Payload    json.RawMessage `json:"payload"`
	Registered *json.Number    `json:"registrationTimeUTC"`
	Type       string          `json:"serviceType"`
	URISpec    *uriSpec        `json:"uriSpec"`
	// Enabled is written only when false, because old Curators refuse the field.
	Enabled *bool `json:"enabled,omitempty"`
}

type uriSpec struct {
	Parts []uriPart `json:"parts"`
}

type uriPart struct {
	Value    string `json:"value"`
	Variable bool   `json:"variable"`
}

var (
	// uriToken matches a field, or text. A stray brace matches neither.
	uriToken     = regexp.MustCompile(`\{[^{}]+\}|[^{}]+`)
	escapeBraces = strings.NewReplacer("{", "{[}", "}", "{]}")
)

func parseURISpec(text string) (*uriSpec, error) {
	if text == "" {
		return nil, nil
	}
	tokens := uriToken.FindAllString(text, -1)
	if strings.Join(tokens, "") != text {
		return nil, fmt.Errorf("the URISpec %.200q has a stray brace; write a field as {name}, and a brace as {[} or {]}", text)
	}
	var spec uriSpec
	for _, token := range tokens {
		if token[0] == '{' {
			spec.Parts = append(spec.Parts, uriPart{strings.TrimSpace(token[1 : len(token)-1]), true})
		} else {
			spec.Parts = append(spec.Parts, uriPart{token, false})
		}
	}
	return &spec, nil
}

func (s *uriSpec) String() string {
	var text strings.Builder
	for _, part := range cmp.Or(s, new(uriSpec)).Parts {
		if part.Variable {
			text.WriteString("{" + part.Value + "}")
		} else {
			text.WriteString(escapeBraces.Replace(part.Value))
		}
	}
	return text.String()
}

// URI fills in the URISpec as Java's buildUriSpec does. The fields are scheme, name, id, address, port,
// ssl-port, registration-time-utc and service-type, and any other is left empty. The scheme
// is https if there is an SSLPort, and otherwise http.
func (i Instance) URI() string {
	fields := map[string]string{
		"[": "{", "]": "}", "scheme": "http", "name": i.Name, "id": i.ID, "address": i.Address,
		"registration-time-utc": strconv.FormatInt(i.millis(), 10), "service-type": strings.ToLower(i.Type),
	}
	if i.Port != 0 {
		fields["port"] = strconv.Itoa(i.Port)
	}
	if i.SSLPort != 0 {
		fields["scheme"], fields["ssl-port"] = "https", strconv.Itoa(i.SSLPort)
	}
	return uriToken.ReplaceAllStringFunc(i.URISpec, func(token string) string {
		if token[0] == '{' {
			return fields[strings.TrimSpace(token[1:len(token)-1])]
		}
		return token
	})
}

func (i Instance) millis() int64 {
	if i.Registered.IsZero() {
		return 0
	}
	return i.Registered.UnixMilli()
}

// encode checks much, because one instance that Java cannot read fails its query for the whole service.
func (i Instance) encode() ([]byte, error) {
	spec, err := parseURISpec(i.URISpec)
	switch {
	case err != nil:
		return nil, err
	case i.Address == "":
		return nil, errors.New("the Address is empty; give the host name or IP address at which others reach this instance")
	case min(i.Port, i.SSLPort) < 0 || max(i.Port, i.SSLPort) > 65535:
		return nil, fmt.Errorf("the Port is %d and the SSLPort %d; keep them from 1 to 65535, or zero for none", i.Port, i.SSLPort)
	case i.Type != dynamic:
		return nil, fmt.Errorf("the Type is %.50q, but only %s instances can be registered; leave it empty", i.Type, dynamic)
	case len(i.Payload) == 0:
		i.Payload = nil
	case !json.Valid(i.Payload):
		return nil, errors.New("the Payload is not JSON; make it with json.Marshal")
	}
	stored := storedInstance{
		Name: i.Name, ID: i.ID, Address: i.Address, Port: numberOrNull(int64(i.Port)), SSLPort: numberOrNull(int64(i.SSLPort)),
		Payload: i.Payload, Registered: numberOrNull(i.millis()), Type: i.Type, URISpec: spec,
	}
	if i.Disabled {
		stored.Enabled = new(false)
	}
	return json.Marshal(stored)
}

func numberOrNull(n int64) *json.Number {
	if n == 0 {
		return nil
	}
	return new(json.Number(strconv.FormatInt(n, 10)))
}

// integer drops a fraction, as Java does.
func integer(n *json.Number, limit float64) (int64, error) {
	if n == nil {
		return 0, nil
	}
	value, err := n.Float64()
	if err != nil || value < -limit || value > limit {
		return 0, fmt.Errorf("the number %.50s is out of range", *n)
	}
	return int64(value), nil
}

func decodeInstance(data []byte) (Instance, error) {
	var stored storedInstance
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &stored); err != nil {
		return Instance{}, err
	}
	if stored.Name == "" || stored.ID == "" {
		return Instance{}, errors.New("it has no name or no id")
	}
	port, badPort := integer(stored.Port, 65535)
	sslPort, badSSLPort := integer(stored.SSLPort, 65535)
	millis, badTime := integer(stored.Registered, 1<<62)
	i := Instance{
		Name: stored.Name, ID: stored.ID, Address: stored.Address, Port: int(port), SSLPort: int(sslPort),
		URISpec: stored.URISpec.String(), Disabled: stored.Enabled != nil && !*stored.Enabled, Type: cmp.Or(stored.Type, dynamic),
	}
	if millis != 0 {
		i.Registered = time.UnixMilli(millis)
	}
	if string(stored.Payload) != "null" {
		i.Payload = stored.Payload
	}
	return i, cmp.Or(badPort, badSSLPort, badTime)
}
