package topology

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func (c checker) policy(o definitions.Object) {
	policy := o.Policy()
	c.patterns(o, "pattern")
	if !slices.Contains(applyTo, policy.ApplyTo) {
		c.fail(o, fmt.Sprintf("applies to %q, which is not a kind of object", policy.ApplyTo), "set apply-to to one of "+strings.Join(applyTo, ", "))
	}
	c.since(o, fmt.Sprintf("applies to %q", policy.ApplyTo), applyToSince[policy.ApplyTo])
	if len(policy.Definition) == 0 {
		c.fail(o, "has an empty definition", "add a key to the definition, or remove the policy")
	}
	known, since := policyKeys, policyKeySince
	if policy.Operator {
		known, since = operatorPolicyKeys, operatorPolicyKeySince
	}
	if !c.target.Version.AtLeast(4, 0) {
		known = slices.Concat(known, []string{"ha-mode", "ha-params", "ha-sync-mode"})
		if !policy.Operator {
			known = append(known, "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure")
		}
	}
	for _, key := range policy.Definition.Keys() {
		// A backported key is missing from the tables, but the target may show that it has it.
		if !c.inUse[extension{o.Kind, key}] {
			c.since(o, fmt.Sprintf("has key %q", key), since[key])
		}
		c.provided(o, "key", key, known)
		c.policyValue(o, key)
	}
	c.mirroring(o)
	c.delayedRetry(o)
}

// since refuses what is newer than the target.
func (c checker) since(o definitions.Object, what string, first release) {
	if !first.isIn(c.target.Version) {
		c.fail(o, fmt.Sprintf("%s, which needs RabbitMQ %s or later, and the target has %s", what, first, c.target.Version),
			"upgrade the target, or "+createPolicyYourself)
	}
}

func (c checker) policyValue(o definitions.Object, key string) {
	definition := o.Policy().Definition
	c.value(o, definition, key, ruleOf(key, policyRules))
	limit, _ := definition.Int(deliveryLimit)
	switch {
	case key == deliveryLimit && limit < 0:
		c.since(o, "has a negative delivery-limit", release{4})
	case key == masterLocator && c.target.denies(masterLocators):
		c.fail(o, "has the deprecated key queue-master-locator, which the target does not permit",
			"set deprecated_features.permit.queue_master_locator = true in the target's rabbitmq.conf, or "+createPolicyYourself)
	case key == masterLocator && !c.target.Version.AtLeast(4, 0):
		c.value(o, definition, key, locatorBefore4)
	case key == masterLocator:
		c.value(o, definition, key, locatorFrom4)
	}
}

// mirroring matters only before RabbitMQ 4: for a later target, the fitter has removed these keys.
func (c checker) mirroring(o definitions.Object) {
	definition := o.Policy().Definition
	params, hasParams := definition["ha-params"]
	nodes, _ := params.([]any)
	switch mode := definition.Text("ha-mode"); {
	case !definition.Has("ha-mode") && slices.ContainsFunc(definition.Keys(), isMirroring):
		c.fail(o, "has mirroring keys without ha-mode", "add ha-mode")
	case mode == "all" && hasParams,
		mode == "exactly" && !atLeast(1).accepts(params),
		mode == "nodes" && (len(nodes) == 0 || !listOf(anyText).accepts(params)):
		c.fail(o, "has ha-params that do not fit its ha-mode", `give no ha-params for "all", a count for "exactly", and a list of names for "nodes"`)
	}
}

func (c checker) delayedRetry(o definitions.Object) {
	definition := o.Policy().Definition
	shortest, hasShortest := definition.Int("delayed-retry-min")
	if kind := definition.Text("delayed-retry-type"); kind != "" && kind != "disabled" && !hasShortest {
		c.fail(o, "has delayed-retry-type without delayed-retry-min", "add delayed-retry-min")
	}
	if longest, ok := definition.Int("delayed-retry-max"); ok && longest < shortest {
		c.fail(o, "has a delayed-retry-max below its delayed-retry-min", "raise the maximum, or lower the minimum")
	}
}
