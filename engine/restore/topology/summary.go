package topology

import "terraform-provider-rabbitmqbackup/engine/definitions"

// Summary counts the definitions to restore. It depends on the backup and the
// settings alone.
type Summary struct {
	Vhosts      int      `json:"vhosts"`
	Users       int      `json:"users"`
	Permissions int      `json:"permissions"`
	Exchanges   int      `json:"exchanges"`
	Queues      int      `json:"queues"`
	Bindings    int      `json:"bindings"`
	Policies    int      `json:"policies"`
	Parameters  int      `json:"parameters"`
	LeftOut     []string `json:"left_out"`
	Changed     []string `json:"changed"`
}

func (p *Prepared) summarise() {
	count := map[definitions.Kind]int{}
	for _, o := range p.wanted.Objects {
		count[o.Kind]++
	}
	p.Summary = Summary{
		Vhosts:      count[definitions.KindVhost],
		Users:       count[definitions.KindUser],
		Permissions: count[definitions.KindPermission] + count[definitions.KindTopicPermission],
		Exchanges:   count[definitions.KindExchange],
		Queues:      count[definitions.KindQueue],
		Bindings:    count[definitions.KindBinding],
		Policies:    count[definitions.KindPolicy] + count[definitions.KindOperatorPolicy],
		Parameters:  count[definitions.KindParameter] + count[definitions.KindGlobalParameter],
		LeftOut:     []string{},
		Changed:     []string{},
	}
	for _, c := range p.Changes {
		if c.Action == LeftOut {
			p.Summary.LeftOut = append(p.Summary.LeftOut, c.describe())
		} else {
			p.Summary.Changed = append(p.Summary.Changed, c.describe())
		}
	}
}
