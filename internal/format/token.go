package format

import "fmt"

// ValidateToken refuses a number that no term could have, and that could lock all
// terms out of a resource.
func ValidateToken(token int64) error {
	if token <= 0 || token >= 1<<53 {
		return fmt.Errorf("%d is not a fencing token; use that of the term, which is from 1 to 2^53-1", token)
	}
	return nil
}
