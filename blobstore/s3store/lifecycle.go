package s3store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/minio/minio-go/v7/pkg/lifecycle"
)

// CheckRetention returns an error if a lifecycle rule of the bucket would delete or archive objects
// whose names start with one of the prefixes. Rules that cannot be read count as none, since
// reading them takes a permission that nothing else needs.
func (s *store) CheckRetention(ctx context.Context, prefixes ...string) error {
	config, _ := s.core.GetBucketLifecycle(ctx, s.Bucket)
	if config == nil {
		return nil
	}
	for _, rule := range config.Rules {
		for _, prefix := range prefixes {
			if takesAway(rule) && covers(rule, s.Folder+prefix) {
				return fmt.Errorf("the lifecycle rule %.80q of %s expires or archives current objects, and so would lose the bodies of "+
					"confirmed messages: remove it, or use a folder that it does not cover", rule.ID, s)
			}
		}
	}
	return nil
}

func takesAway(rule lifecycle.Rule) bool {
	expires := !rule.Expiration.IsDaysNull() || !rule.Expiration.IsDateNull() || !rule.AllVersionsExpiration.IsNull()
	archives := rule.Transition.StorageClass == "GLACIER" || rule.Transition.StorageClass == "DEEP_ARCHIVE"
	return rule.Status == "Enabled" && (expires || archives)
}

// covers passes over a rule that asks for a tag, since no object of this store has one.
func covers(rule lifecycle.Rule, keyPrefix string) bool {
	filter := rule.RuleFilter
	prefix := cmp.Or(rule.Prefix, filter.Prefix, filter.And.Prefix)
	overlaps := strings.HasPrefix(keyPrefix, prefix) || strings.HasPrefix(prefix, keyPrefix)
	return overlaps && filter.Tag.IsEmpty() && len(filter.And.Tags) == 0
}
