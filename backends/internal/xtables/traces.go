//go:build linux

package xtables

import "fmt"

// Traces names each variant and family in which a table has one of some chains.
func Traces(table string, chains ...string) (where []string, _ error) {
	for _, variant := range variants {
		for _, family := range families {
			found, err := holdsAny(variant, family, table, chains)
			if err != nil {
				return nil, fmt.Errorf("the %s table %s of iptables-%s: %w", family, table, variant, err)
			}
			if found {
				where = append(where, fmt.Sprintf("iptables-%s for %s", variant, family))
			}
		}
	}
	return where, nil
}
