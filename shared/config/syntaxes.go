package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

func parsed[T any](placeholder string, parse func(string) (T, error)) syntax[T] {
	return syntax[T]{shape: shape{placeholder: placeholder}, parse: parse}
}

func text(placeholder string) syntax[string] {
	return parsed(placeholder, func(s string) (string, error) { return s, nil })
}

func oneOf[T ~string](valid ...T) syntax[T] {
	s := parsed("NAME", func(s string) (T, error) {
		if !slices.Contains(valid, T(s)) {
			return "", fmt.Errorf("%q is not one of %v", s, valid)
		}
		return T(s), nil
	})
	s.schema.Enum = texts(valid)
	return s
}

func algorithm() syntax[model.Algorithm] {
	names := oneOf(model.AlgorithmNames...)
	return syntax[model.Algorithm]{shape: names.shape, parse: func(s string) (model.Algorithm, error) {
		name, err := names.parse(s)
		a, _ := model.ParseAlgorithm(name)
		return a, err
	}}
}

func texts[T ~string](values []T) (all []string) {
	for _, v := range values {
		all = append(all, string(v))
	}
	return all
}

func number(least, most int) syntax[int] {
	s := parsed("N", func(s string) (int, error) {
		n, err := strconv.Atoi(s)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
		}
		return n, nil
	})
	s.bare, s.schema = true, Schema{Type: []string{"integer"}, Minimum: &least, Maximum: &most}
	return s
}

var boolean = syntax[bool]{shape: shape{bare: true, schema: Schema{Type: []string{"boolean"}}}, parse: func(s string) (bool, error) {
	b, err := strconv.ParseBool(s)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", s)
	}
	return b, nil
}}

// MaxDuration is the largest duration. It keeps sums from overflowing, and timeouts within what
// the kernel takes.
const MaxDuration = 20 * 24 * time.Hour

func duration(least, unit time.Duration) syntax[time.Duration] {
	return parsed("DURATION", func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(s)
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a duration; write a number with its unit, such as 30s or 1h", s)
		case d < least || d > MaxDuration:
			return 0, fmt.Errorf("%s is not between %s and %s", s, least, MaxDuration)
		case d%unit != 0:
			return 0, fmt.Errorf("%s is not a multiple of %s", s, unit)
		}
		return d, nil
	}).matching(`0|([0-9.]+(ns|us|µs|ms|s|m|h))+`)
}

var address = parsed("IP", func(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if addr = addr.Unmap(); err != nil || addr.Zone() != "" || addr.IsUnspecified() || addr.IsMulticast() {
		return addr, fmt.Errorf("%q is not the address of a host, such as 192.0.2.1", s)
	}
	return addr, nil
}).matching(addressPattern)

var optionalAddress = syntax[netip.Addr]{
	shape: address.shape,
	parse: func(s string) (netip.Addr, error) {
		if s == "" {
			return netip.Addr{}, nil
		}
		return address.parse(s)
	},
	format: func(addr netip.Addr) string {
		if !addr.IsValid() {
			return ""
		}
		return addr.String()
	},
}.matching("|" + addressPattern)

var cidr = parsed("CIDR", func(s string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(s)
	if err != nil || prefix.Addr().Is4In6() {
		return prefix, fmt.Errorf("%q is not a CIDR, such as 10.244.0.0/16", s)
	}
	return prefix.Masked(), nil
}).matching(cidrPattern)

func addressChoice(keywords ...Keyword) syntax[AddressChoice] {
	return parsed("RANGE", func(s string) (AddressChoice, error) {
		if slices.Contains(keywords, Keyword(s)) {
			return AddressChoice{Keyword: Keyword(s)}, nil
		}
		prefix, err := cidr.parse(s)
		if err != nil {
			return AddressChoice{}, fmt.Errorf("%w, or one of %v", err, keywords)
		}
		return AddressChoice{Range: prefix}, nil
	}).matching(strings.Join(append(texts(keywords), cidrPattern), "|"))
}

const off = "off"

var listenAddress = syntax[netip.AddrPort]{
	// Helm reads a bare off as false.
	shape: shape{placeholder: "IP:PORT", schema: Schema{Type: []string{"string", "boolean"}}},
	parse: func(s string) (netip.AddrPort, error) {
		if s == off {
			return netip.AddrPort{}, nil
		}
		addr, err := netip.ParseAddrPort(s)
		if err != nil || addr.Port() == 0 {
			return addr, fmt.Errorf("%q is not an IP address with a port, such as 0.0.0.0:10256 or [::1]:10249, or %s", s, off)
		}
		return addr, nil
	},
	format: func(addr netip.AddrPort) string {
		if !addr.IsValid() {
			return off
		}
		return addr.String()
	},
}.matching(off + `|([0-9.]+|\[.+\]):[0-9]+`)

const auto = "auto"

var variantName = oneOf(auto, IPTablesNFT, IPTablesLegacy)

var iptablesVariant = syntax[IPTablesVariant]{
	shape: variantName.shape,
	parse: func(s string) (IPTablesVariant, error) {
		if s == auto {
			return IPTablesAuto, nil
		}
		return variantName.parse(s)
	},
	format: func(v IPTablesVariant) string { return cmp.Or(string(v), auto) },
}

// resets is a switch that has a third value.
var resets = syntax[Resets]{
	shape: shape{bare: true, schema: Schema{Type: []string{"boolean", "string"}}},
	parse: func(s string) (Resets, error) {
		if on, err := strconv.ParseBool(s); err == nil {
			return Resets(strconv.FormatBool(on)), nil
		}
		return oneOf(ResetGone, ResetAll, ResetNone).parse(s)
	},
}.matching("auto|true|false")

var schedulerName = regexp.MustCompile(`^\w{1,15}$`)

var scheduler = parsed("NAME", func(s string) (string, error) {
	if !schedulerName.MatchString(s) {
		return "", fmt.Errorf("%q cannot name a scheduler, such as rr", s)
	}
	return s, nil
})

var serverURL = parsed("URL", func(s string) (string, error) {
	u, err := url.Parse(s)
	if s != "" && (err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http")) {
		return "", errors.New("it is not a URL such as https://192.0.2.1:6443")
	}
	return s, nil
})

// nodeName parses a Node's name, in lower case as the kubelet registers it.
var nodeName = parsed("NAME", func(s string) (string, error) { return strings.ToLower(strings.TrimSpace(s)), nil })

// MaxInterfaceName is the kernel's limit on the length of an interface's name.
const MaxInterfaceName = 15

// ValidInterfaceName reports whether s can name an interface, and is safe to put in a rule.
func ValidInterfaceName(s string) bool {
	odd := func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII || strings.ContainsRune(`/:*+"\`, r) }
	return len(s) <= MaxInterfaceName && !strings.ContainsFunc(s, odd)
}

var interfaceName = parsed("NAME", func(s string) (string, error) {
	if !ValidInterfaceName(s) {
		return "", fmt.Errorf("%q cannot name an interface; use at most %d characters, with no space and no wildcard", s, MaxInterfaceName)
	}
	return s, nil
})
